package faults

import (
	"net/http"
	"slices"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub"
)

// The members that economics and filters add to a new subscription.
var (
	limitMembers  = []string{"batch_window_s", "min_interval_s", "lease_s", "budget", "park_after"}
	filterMembers = []string{"subjects", "where", "schema"}
)

func oddProfiles() []variant {
	return []variant{
		{"core-only", "", "offers core alone", coreOnly},
		{"open", "", "asks for no token, and so has no capabilities profile", (*rig).open},
		{"required-only", "", "offers the three required profiles and no other", func(r *rig) {
			r.dropPush()
			r.dropFilters()
		}},
		{"without-economics", "", "has tokens and filters, but no economics and so no push", (*rig).dropEconomics},
		{"no-test-clock", "", "has no test clock", func(r *rig) { r.config.TestClock = false }},
	}
}

func coreOnly(r *rig) {
	r.open()
	r.config.Durable = false
	r.dropEconomics()
	r.dropFilters()
}

// dropProfile stops claiming a profile, and refuses and hides the members that it adds to a part of a subscription.
func (r *rig) dropProfile(profile string, part func(sub object) object, members ...string) {
	r.editAnswer(getInfo, func(info object) { unclaim(info, profile) })
	refuses(subscribe+"|"+patchSub, func(x *exchange) bool { return slices.ContainsFunc(members, part(x.json()).has) })(r)
	r.editSubs(func(sub object) {
		for _, name := range members {
			delete(part(sub), name)
		}
	})
}

func wholeSub(sub object) object { return sub }

func (r *rig) dropFilters() {
	r.dropProfile("filters", func(sub object) object { return sub.child("filter") }, filterMembers...)
}

func (r *rig) dropPush() { r.dropProfile("push", wholeSub, "delivery") }

func (r *rig) dropEconomics() {
	r.dropPush()
	r.dropProfile("economics", wholeSub, slices.Concat(limitMembers, []string{"state", "unanswered_wakes", "parked"})...)
	r.aroundUpdate(wait, func(s *hub.Subscription, change func(*hub.Subscription) error) error {
		was := *s
		s.Budget, s.Unanswered, s.Parked = client.Budget{}, 0, hub.Parking{}
		err := change(s)
		*s = was // a ping leaves no trace
		return err
	})
	r.after(wait, func(_ *exchange, a *answer) {
		a.header.Del("Wake-State")
		a.edit(func(ping object) { delete(ping, "wake") })
	})
	r.on(patchSub+"|"+renew+"|"+release+"|"+resume+"|"+skip+"|"+deadLetters, func(x *exchange) *answer {
		return x.another(http.MethodGet, "/no-such-route", nil).forward()
	})
}

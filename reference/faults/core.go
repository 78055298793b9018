package faults

func coreFaults() []variant {
	return []variant{
		{"limit-ignored", "page-limit", "returns every event, whatever the limit", func(r *rig) {
			r.before(anyRead, func(x *exchange) { x.setParam("limit") })
		}},
	}
}

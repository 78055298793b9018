package watch

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
)

type hubAnswer struct {
	status int
	after  time.Duration
}

func (a hubAnswer) RoundTrip(*http.Request) (*http.Response, error) {
	time.Sleep(a.after)
	return &http.Response{StatusCode: a.status, Body: http.NoBody}, nil
}

func TestOnlyARefusalStraightAfterAnOutageIsALoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		awayAfter := func(answers ...hubAnswer) bool {
			var c contact
			for _, c.next = range answers {
				response, _ := c.RoundTrip(httptest.NewRequest(http.MethodGet, "/", nil))
				response.Body.Close()
			}
			_, away := c.last()
			return away
		}
		up, down, refused := hubAnswer{status: 200}, hubAnswer{status: 502}, hubAnswer{status: 401}
		g := NewWithT(t)
		g.Expect(awayAfter(up, down, refused, refused)).To(BeTrue())
		g.Expect(awayAfter(up, refused)).To(BeFalse())
		g.Expect(awayAfter(down, up, refused)).To(BeFalse())
		g.Expect(awayAfter(down, hubAnswer{404, 20 * time.Second})).To(BeFalse(), "deleted during a wait")

		c := contact{next: up, away: true}
		response, _ := c.RoundTrip(httptest.NewRequest(http.MethodGet, "/prefix/info", nil))
		response.Body.Close()
		g.Expect(c.away).To(BeTrue(), "a hub describes itself also without the subscription")
	})
}

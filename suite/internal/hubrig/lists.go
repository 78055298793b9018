package hubrig

import (
	"errors"
	"net/http"
	"slices"

	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/client"
)

// PastOnePage is more items than the usual page of a list holds.
const PastOnePage = 110

// Pages gets a list and its further pages. Whatever host a Link names, only the hub under test is asked.
func (h *Hub) Pages(path, requirement string) []*Answer {
	var pages []*Answer
	err := h.Client.WalkPages(path, func(target string) *check.Exchange {
		pages = append(pages, h.Get(target).Need(requirement, http.StatusOK))
		return pages[len(pages)-1].Exchange
	})
	var outside *client.OutsideError
	if errors.As(err, &outside) {
		pages[len(pages)-1].Breaks(requirement, "a Link under the base URL", outside.Link)
	} else if err != nil {
		pages[len(pages)-1].Breaks(requirement, "a Link to a further page", err.Error())
	}
	return pages
}

// Listed returns the ids in a list of subscriptions or keys.
func (h *Hub) Listed(path, requirement string) []string {
	var ids []string
	for _, page := range h.Pages(path, requirement) {
		for _, item := range Body[[]struct{ ID string }](page) {
			ids = append(ids, item.ID)
		}
	}
	return ids
}

func Occurrences(ids []string, id string) int {
	return len(slices.DeleteFunc(slices.Clone(ids), func(other string) bool { return other != id }))
}

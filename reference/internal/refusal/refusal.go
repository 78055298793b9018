// Package refusal looks into the errors of a client.
package refusal

import (
	"errors"

	"github.com/wakespec/wakespec/reference/client"
)

// In returns the hub's answer within an error, or the zero one if there is none.
func In(err error) client.Error {
	if answer, ok := errors.AsType[*client.Error](err); ok {
		return *answer
	}
	return client.Error{}
}

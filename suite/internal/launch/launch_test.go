package launch

import (
	"io"
	"testing"
)

func TestTheAnnouncedURLIsFoundInASentence(t *testing.T) {
	for _, line := range []string{"listening on http://[::1]:7/wake\n", "Listening on http://[::1]:7/wake...\r\n", "up (listening on http://[::1]:7/wake), pid 3\n"} {
		var a announcement
		if _, _ = io.WriteString(&a, line); a.url != "http://[::1]:7/wake" {
			t.Errorf("%q announces %q", line, a.url)
		}
	}
}

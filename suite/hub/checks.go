package hub

import "github.com/wakespec/wakespec/suite/internal/check"

func Checks() []check.Check { return nil }

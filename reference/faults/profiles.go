package faults

// laterProfiles lists the faults of every profile but core.
func laterProfiles() []variant { return nil }

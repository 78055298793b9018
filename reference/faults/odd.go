package faults

func oddHubs() []variant { return oddProfiles() }

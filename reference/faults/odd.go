package faults

func oddHubs() []variant {
	return []variant{{"open", "", "asks for no token, and so has no capabilities profile", (*rig).open}}
}

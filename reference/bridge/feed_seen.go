package bridge

import "slices"

type markSet map[string]bool

// remember records the feed's entries and returns those that are new.
func (s *feedState) remember(entries []entry) (fresh []entry) {
	known := markSet{}
	for _, mark := range s.Seen {
		known[mark] = true
	}
	shot := newSnapshot(entries, known)
	current, met := markSet{}, markSet{}
	var marks []string
	for i, e := range entries {
		identity, isKnown := shot.identify(i)
		if !isKnown && !met[identity] {
			e.identity = identity
			fresh = append(fresh, e)
		}
		met[identity] = true
		for _, mark := range shot.marksOf(e) {
			if !current[mark] {
				current[mark] = true
				marks = append(marks, mark)
			}
		}
	}
	gone := slices.DeleteFunc(s.Seen, func(mark string) bool { return current[mark] })
	s.Seen = append(gone[max(0, len(gone)-maxSeen):], marks...)
	return fresh
}

// A snapshot is the entries of one poll, oldest first, beside the marks of earlier polls.
type snapshot struct {
	entries    []entry
	known      markSet
	sharingURL map[string]int
	ids        map[string]idUse // by the id's mark
}

// An idUse says how a feed uses one id.
type idUse struct {
	oldest     int  // the index of the first entry that has it
	shared     bool // by different entries, now or earlier, so that it names none of them
	recognized bool // earlier polls say more of its entries than this id
}

func newSnapshot(entries []entry, known markSet) snapshot {
	shot := snapshot{entries: entries, known: known, sharingURL: map[string]int{}, ids: map[string]idUse{}}
	for _, e := range entries {
		shot.sharingURL[e.URL]++
	}
	for i, e := range entries {
		if e.idMark == "" {
			continue
		}
		use, met := shot.ids[e.idMark]
		if !met {
			wasShared := known[sharedMark(e.idMark)]
			use = idUse{oldest: i, shared: wasShared, recognized: wasShared}
		}
		use.shared = use.shared || !alike(e, entries[use.oldest])
		use.recognized = use.recognized || known[e.idMark] && shot.knowsContent(e)
		shot.ids[e.idMark] = use
	}
	return shot
}

// alike reports whether two entries with one id are versions of one entry, which Atom allows a feed to list.
func alike(a, b entry) bool {
	sameDate := a.Published.Equal(b.Published) || a.dateMayBeOfEdit || b.dateMayBeOfEdit
	return sameDate && a.URL == b.URL && a.Title == b.Title && (a.Title != "" || a.Summary == b.Summary)
}

// identify returns what makes the event id of the entry at an index, and whether an earlier poll had the entry.
func (shot snapshot) identify(index int) (identity string, known bool) {
	e := shot.entries[index]
	use := shot.ids[e.idMark]
	// With nothing else to go by, the oldest entry is the one that a shared id has named so far.
	goesByID := e.idMark != "" && (!use.shared || index == use.oldest && !use.recognized)
	switch {
	case !goesByID:
		return e.content, shot.knowsContent(e)
	case e.identity == e.content: // an item of RSS 1.0, of which release 0.1.0 kept only the content
		return e.identity, shot.known[e.idMark] || shot.knowsContent(e)
	}
	return e.identity, shot.known[e.idMark] || shot.known[e.formerMark]
}

func (shot snapshot) knowsContent(e entry) bool {
	knownAlias := slices.ContainsFunc(e.aliases, func(mark string) bool { return shot.known[mark] })
	edited := knownAlias && shot.sharingURL[e.URL] == 1
	return shot.known[e.content] || edited
}

// marksOf includes the content of an entry with an id, because a later entry may come with the same id.
func (shot snapshot) marksOf(e entry) []string {
	marks := append([]string{e.content}, e.aliases...)
	if e.idMark != "" {
		marks = append(marks, e.idMark)
	}
	if shot.ids[e.idMark].shared {
		marks = append(marks, sharedMark(e.idMark))
	}
	return marks
}

func sharedMark(idMark string) string { return digest("shared", idMark) }

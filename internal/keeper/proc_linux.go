package keeper

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
)

// maxAncestors bounds a walk through /proc, which is no snapshot and so could lead in a circle.
const maxAncestors = 1000

type process struct{ id, parent, group int }

func readProcess(id int) (process, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", id))
	if err != nil {
		return process{}, err
	}
	// The program's name, in brackets, may hold any character.
	afterName := stat[bytes.LastIndexByte(stat, ')')+1:]
	p := process{id: id}
	var state string
	_, err = fmt.Sscan(string(afterName), &state, &p.parent, &p.group)
	return p, err
}

// descendants lists parents before their children.
func descendants(root int) []process {
	entries, _ := os.ReadDir("/proc")
	children := map[int][]process{}
	for _, entry := range entries {
		id, err := strconv.Atoi(entry.Name())
		if err != nil || id == root {
			continue
		}
		if p, err := readProcess(id); err == nil {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	all := children[root]
	for i := 0; i < len(all); i++ {
		all = append(all, children[all[i].id]...)
	}
	return all
}

// belowKeeper finds the run of a process whose environment was cleared.
func belowKeeper() bool {
	id := os.Getppid()
	for range maxAncestors {
		arguments, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", id))
		if bytes.HasPrefix(arguments, []byte(name+"\x00")) {
			return true
		}
		p, err := readProcess(id)
		if err != nil {
			return false
		}
		id = p.parent
	}
	return false
}

package hub

import (
	"slices"
	"strings"

	. "github.com/wakespec/wakespec/suite/internal/hubrig"
)

// ascending has neighbours that an integer of 64 bits, a double or a decimal of 34 digits takes for one number.
func ascending() []string {
	long := "1" + strings.Repeat("0", 39)
	return List("-9007199254740993", "-9007199254740992", "0.1", "0.10000000000000000001",
		"9007199254740992", "9007199254740993", long+"1", long+"2")
}

func edgesOfEquality() []selection {
	empties := List(`[]`, `{}`, `""`, `null`, `0`, `false`)
	numbers := ascending()
	return List(
		onValue("eq", `[]`, values(`[]`), values(empties[1:]...)),
		onValue("eq", `""`, values(`""`), values(`[]`, `null`, `0`, `false`)),
		onValue("in", `[]`, nil, values(empties...)),
		onValue("in", `[[],false,"a*","\u0000"]`, values(`[]`, `false`, `"a*"`, `"\u0000"`),
			values(`{}`, `0`, `null`, `""`, `"ab"`, `[false]`)),
		// These are alike to a hub that compares by a text of its own making.
		onValue("in", `[[[1],23],["a","b"],{"a":"b","c":1}]`, values(`[[1],23]`, `["a","b"]`, `{"c":1,"a":"b"}`),
			values(`[[1,23]]`, `[[12],3]`, `[1,[23]]`, `["a,b"]`, `["ab"]`, `{"ab":"","c":1}`, `{"a":1,"c":"b"}`)),
		onValue("ne", `[1,0]`, values(`[10]`, `[1e9]`), nil),
		onValue("eq", `{"a":null}`, values(`{"a":null}`), values(`{}`, `{"b":null}`)),
		onValue("in", "["+strings.Join(List(numbers[0], numbers[2], numbers[6]), ",")+"]",
			values(numbers[0], numbers[2], numbers[6]), values(numbers[1], numbers[3], numbers[7])),
	)
}

func edgesOfOrder() []selection {
	numbers := ascending()
	all := values(numbers...)
	return List(
		onValue("lt", numbers[1], all[:1], all[1:]), onValue("le", numbers[2], all[:3], all[3:]),
		onValue("gt", numbers[4], all[5:], all[:5]), onValue("ge", numbers[7], all[7:], all[:7]),
	)
}

func edgesOfStrings() []selection {
	escaped, plain, long := values(`"\"a\\\n<b"`), values(`"ab"`), values(`"`+strings.Repeat("x", 5000)+`\u0000end"`)
	texts := values(`""`, `"ab"`)
	empty := slices.Concat(predicates("/data/v", "prefix", ""), predicates("/data/v", "contains", ""))
	return List(
		selection{Object{"where": empty}, texts, values(`null`, `[]`, `{"end":"end"}`)},
		onValue("prefix", `"\"a\\\n<"`, escaped, plain),
		onValue("contains", `"n"`, long, append(values(`null`, `{"end":"end"}`), escaped...)),
	)
}

func edgesOfPointers() []selection {
	const levels = 32
	deep := func(leaf string) []Object {
		return DataOf(strings.Repeat(`{"a":[`, levels/2) + leaf + strings.Repeat(`]}`, levels/2))
	}
	list, others := DataOf(`[0,1,2,3,4,5,6,7,8,9,10]`), DataOf(`{"a":null}`, `"{\"a\":[1]}"`)
	absent := slices.Concat(predicates("/data/-", "exists", false), predicates("/data/11", "exists", false),
		predicates("/data/+1", "exists", false), predicates("/data/1e0", "exists", false),
		predicates("/data/4294967296", "exists", false), predicates("/data/a/0", "exists", false),
		predicates("/subject", "exists", false), predicates("", "exists", true))
	typed := slices.Concat(predicates("/tries", "eq", 2), predicates("/urgent", "eq", false))
	return List(
		selection{Where("/data"+strings.Repeat("/a/0", levels/2), "eq", 1), deep("1"), deep("2")},
		selection{Where("/data/10", "eq", 10), list, others},
		selection{Object{"where": absent}, slices.Concat(list, others), append(deep("1"), Subjects("s")...)},
		selection{Object{"where": typed}, List(Object{"tries": 2, "urgent": false}), List(Object{"tries": 2})},
		selection{Where("/subject", "ne", "t"), Subjects("s"), list},
	)
}

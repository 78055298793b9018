package main

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	hubFolder     = "reference/hub"
	watcherFolder = "reference/watcher"
)

// identity names a mutant without a line number, so that it outlasts edits elsewhere in its file.
type identity struct {
	File string `json:"file"`
	// Function is the enclosing declaration: a function, a method or a constant.
	Function string   `json:"function"`
	Operator operator `json:"operator"`
	From     string   `json:"from"`
	To       string   `json:"to"`
	// Nth counts the earlier mutants that agree in all of the above.
	Nth int `json:"nth,omitempty"`
}

func (i identity) id() string {
	return digest(i.File, i.Function, string(i.Operator), i.From, i.To, fmt.Sprint(i.Nth))
}

func (i identity) String() string {
	return fmt.Sprintf("%s %s %s: %s => %s", i.id(), strings.TrimPrefix(i.File, "reference/"), i.Function, i.From, i.To)
}

func (i identity) ofHub() bool { return strings.HasPrefix(i.File, hubFolder+"/") }

// A mutant is one small change to one file.
type mutant struct {
	identity
	source []byte
	// declaration is the text of the enclosing one.
	declaration string
	edit
	// at is a place that has to be executed for the change to matter.
	at place
}

type place struct{ line, column int }

func (p place) compare(other place) int {
	return cmp.Or(cmp.Compare(p.line, other.line), cmp.Compare(p.column, other.column))
}

// An edit replaces the bytes from start up to end.
type edit struct {
	start, end int
	text       string
}

func (m mutant) mutated() []byte {
	return slices.Concat(m.source[:m.start], []byte(m.text), m.source[m.end:])
}

// allMutants lists every mutant of the hub and the watcher under root.
func allMutants(root string) ([]mutant, error) {
	var all []mutant
	for _, folder := range []string{hubFolder, watcherFolder} {
		err := fs.WalkDir(os.DirFS(root), folder, func(file string, _ fs.DirEntry, err error) error {
			if err != nil || path.Ext(file) != ".go" || strings.HasSuffix(file, "_test.go") {
				return err
			}
			if built, err := build.Default.MatchFile(filepath.Join(root, path.Dir(file)), path.Base(file)); !built {
				return err
			}
			source, err := os.ReadFile(filepath.Join(root, file))
			if err != nil {
				return err
			}
			mutants, err := mutantsOf(file, source)
			all = append(all, mutants...)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// shuffle orders mutants by a hash of the seed and their identity. Any beginning of that order is
// a uniform sample, and it changes only by the mutants that an edit adds or removes.
func shuffle(mutants []mutant, seed int) {
	ranks := map[identity]string{}
	for _, m := range mutants {
		ranks[m.identity] = digest(fmt.Sprint(seed), m.id())
	}
	slices.SortFunc(mutants, func(a, b mutant) int { return cmp.Compare(ranks[a.identity], ranks[b.identity]) })
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:5])
}

type operator string

const (
	negate          operator = "negate"
	boundary        operator = "boundary"
	arithmetic      operator = "arithmetic"
	logical         operator = "logical"
	constant        operator = "constant"
	removeStatement operator = "remove-statement"
	removeBranch    operator = "remove-branch"
)

var swaps = []struct {
	operator
	tokens map[token.Token]token.Token
}{
	{negate, map[token.Token]token.Token{
		token.EQL: token.NEQ, token.NEQ: token.EQL, token.LSS: token.GEQ, token.GEQ: token.LSS,
		token.GTR: token.LEQ, token.LEQ: token.GTR}},
	{boundary, map[token.Token]token.Token{
		token.LSS: token.LEQ, token.LEQ: token.LSS, token.GTR: token.GEQ, token.GEQ: token.GTR}},
	{logical, map[token.Token]token.Token{token.LAND: token.LOR, token.LOR: token.LAND}},
	{arithmetic, map[token.Token]token.Token{
		token.ADD: token.SUB, token.SUB: token.ADD, token.MUL: token.QUO, token.QUO: token.MUL, token.REM: token.MUL,
		token.SHL: token.SHR, token.SHR: token.SHL, token.AND: token.OR, token.OR: token.AND,
		token.INC: token.DEC, token.DEC: token.INC,
		token.ADD_ASSIGN: token.SUB_ASSIGN, token.SUB_ASSIGN: token.ADD_ASSIGN}},
}

// No mutant may change where the hub connects or what it loads: these declarations, and the statements that
// mention these names, stay as they are. The code that signals processes lies outside the mutated folders.
var (
	guardDeclarations = map[string]bool{"PushTransport": true, "isPublic": true, "reserved": true}
	guardNames        = regexp.MustCompile(`\b(Transport|AllowPrivateTargets|LoadURL)\b`)
)

// mutator walks one declaration after another.
type mutator struct {
	file, function, declaration string
	source                      []byte
	positions                   *token.File
	seen                        map[identity]int
	mutants                     []mutant
}

func mutantsOf(file string, source []byte) ([]mutant, error) {
	files := token.NewFileSet()
	syntax, err := parser.ParseFile(files, file, source, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	m := &mutator{file: file, source: source, positions: files.File(syntax.Pos()), seen: map[identity]int{}}
	for _, declaration := range syntax.Decls {
		switch d := declaration.(type) {
		case *ast.FuncDecl:
			name := d.Name.Name
			if d.Recv != nil {
				name = strings.TrimPrefix(types.ExprString(d.Recv.List[0].Type), "*") + "." + name
			}
			m.walk(name, d)
		case *ast.GenDecl:
			for _, spec := range d.Specs {
				if value, ok := spec.(*ast.ValueSpec); ok {
					m.walk(value.Names[0].Name, value)
				}
			}
		}
	}
	return m.mutants, nil
}

func (m *mutator) walk(name string, declaration ast.Node) {
	m.function, m.declaration = name, m.text(declaration)
	if guardDeclarations[name] {
		return
	}
	ast.PreorderStack(declaration, nil, func(node ast.Node, stack []ast.Node) bool {
		if len(stack) == 0 {
			return true
		}
		if m.isGuard(node) {
			return false
		}
		m.visit(node, stack[len(stack)-1])
		return true
	})
}

func (m *mutator) isGuard(node ast.Node) bool {
	switch n := node.(type) {
	case *ast.IfStmt:
		return guardNames.MatchString(m.text(n.Cond))
	case *ast.AssignStmt:
		return guardNames.MatchString(m.text(n))
	}
	return false
}

func (m *mutator) visit(node, parent ast.Node) {
	switch n := node.(type) {
	case *ast.BinaryExpr:
		m.swap(n, n.Op, n.OpPos)
	case *ast.UnaryExpr:
		if n.Op == token.NOT {
			m.add(negate, n, m.replace(n, m.text(n.X)))
		}
	case *ast.BasicLit:
		if value, err := strconv.ParseInt(n.Value, 0, 64); err == nil && value == 1 {
			m.add(constant, parent, m.replace(n, "0"))
		} else if err == nil {
			m.add(constant, parent, m.replace(n, strconv.FormatInt(value+1, 10)))
		}
	case *ast.Ident:
		if n.Name == "true" || n.Name == "false" {
			m.add(constant, parent, m.replace(n, strconv.FormatBool(n.Name == "false")))
		}
	case *ast.IfStmt:
		m.mutateIf(n)
	case *ast.IncDecStmt:
		m.swap(n, n.Tok, n.TokPos)
		m.remove(n, parent)
	case *ast.AssignStmt:
		if m.swap(n, n.Tok, n.TokPos); n.Tok != token.DEFINE {
			m.remove(n, parent)
		}
	case *ast.ExprStmt, *ast.DeferStmt, *ast.GoStmt, *ast.SendStmt:
		m.remove(n, parent)
	}
}

func (m *mutator) swap(node ast.Node, old token.Token, at token.Pos) {
	start := m.positions.Offset(at)
	for _, s := range swaps {
		if swapped, ok := s.tokens[old]; ok {
			m.add(s.operator, node, edit{start, start + len(old.String()), swapped.String()})
		}
	}
}

func (m *mutator) mutateIf(n *ast.IfStmt) {
	switch n.Cond.(type) {
	case *ast.BinaryExpr, *ast.UnaryExpr: // these have mutants of their own
	default:
		m.add(negate, n.Cond, m.replace(n.Cond, "!"+m.text(n.Cond)))
	}
	if len(n.Body.List) > 0 {
		header := string(m.source[m.positions.Offset(n.Pos()):m.positions.Offset(n.Body.Lbrace)])
		m.keep(removeBranch, header, "(its body removed)",
			m.replace(n.Body, "{ if false "+m.text(n.Body)+" }"), n.Body.List[0].Pos())
	}
}

// remove leaves the statement in dead code, so that what it uses stays in use.
func (m *mutator) remove(statement, parent ast.Node) {
	switch p := parent.(type) {
	case *ast.BlockStmt, *ast.CaseClause:
	case *ast.CommClause:
		if p.Comm == statement {
			return
		}
	default:
		return
	}
	m.keep(removeStatement, m.text(statement), "(removed)",
		m.replace(statement, "if false { "+m.text(statement)+" }"), statement.Pos())
}

// add names a change by the text of a node around it.
func (m *mutator) add(op operator, around ast.Node, e edit) {
	before := m.source[m.positions.Offset(around.Pos()):e.start]
	after := m.source[e.end:m.positions.Offset(around.End())]
	const context = 60
	head, tail := lastLine(string(before)), firstLine(string(after))
	head, tail = head[max(0, len(head)-context):], tail[:min(len(tail), context)]
	m.keep(op, head+string(m.source[e.start:e.end])+tail, head+e.text+tail, e, m.positions.Pos(e.start))
}

func (m *mutator) keep(op operator, from, to string, e edit, at token.Pos) {
	tidy := func(text string) string {
		return strings.ToValidUTF8(strings.Join(strings.Fields(firstLine(text)), " "), "")
	}
	id := identity{File: m.file, Function: m.function, Operator: op, From: tidy(from), To: tidy(to)}
	m.seen[id]++
	id.Nth = m.seen[id] - 1
	position := m.positions.Position(at)
	m.mutants = append(m.mutants, mutant{identity: id, source: m.source, declaration: m.declaration, edit: e,
		at: place{position.Line, position.Column}})
}

func (m *mutator) replace(node ast.Node, text string) edit {
	return edit{m.positions.Offset(node.Pos()), m.positions.Offset(node.End()), text}
}

func (m *mutator) text(node ast.Node) string {
	return string(m.source[m.positions.Offset(node.Pos()):m.positions.Offset(node.End())])
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

func lastLine(text string) string { return text[strings.LastIndex(text, "\n")+1:] }

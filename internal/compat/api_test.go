package compat

import (
	"fmt"
	"go/types"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

// api.txt has a line "name: description" for each exported name. A name alone only has to exist.
func TestExportedAPI(t *testing.T) {
	eachFrozenRelease(t, func(t *testing.T, release string) {
		released := map[string]string{}
		for _, line := range readLines(t, release, "api.txt") {
			name, description, _ := strings.Cut(line, ": ")
			released[name] = description
		}
		today := describeAPI(t, released)
		for _, name := range slices.Sorted(maps.Keys(released)) {
			description, exists := today[name]
			if !exists {
				t.Errorf("%s is gone", name)
			} else if !compatible(released[name], description) {
				t.Errorf("%s has changed\nreleased: %s\ntoday:    %s", name, released[name], description)
			}
		}
	})
}

func compatible(released, today string) bool {
	switch released {
	case "", today:
		return true
	case "pointer " + today: // a pointer has the methods of its value too
		return true
	}
	return today == released+", comparable"
}

func recordAPI(t *testing.T) (lines []string) {
	api := describeAPI(t, nil)
	for _, name := range slices.Sorted(maps.Keys(api)) {
		meantToRise := name == "suite/report.Format"
		if meantToRise || strings.Contains(api[name], unnameable) {
			lines = append(lines, name)
		} else {
			lines = append(lines, name+": "+api[name])
		}
	}
	return lines
}

// unnameable marks a type of this module that no outside program can name.
const unnameable = "<internal>"

// publicNames has the name by which an outside program knows each type, wherever that is declared.
type publicNames map[*types.TypeName]string

// describeAPI describes every exported name. Of several names for one type, it uses the one that was released.
func describeAPI(t *testing.T, released map[string]string) map[string]string {
	objects := exportedObjects(t)
	names := publicNames{}
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		_, isType := objects[name].(*types.TypeName)
		named, isNamed := types.Unalias(objects[name].Type()).(*types.Named)
		if !isType || !isNamed {
			continue
		}
		_, wasReleased := released[name]
		_, isSettled := released[names[named.Obj()]]
		if !isSettled && (wasReleased || inModule(named.Obj())) {
			names[named.Obj()] = name
		}
	}
	api := map[string]string{}
	for name, object := range objects {
		switch object := object.(type) {
		case *types.Const:
			api[name] = fmt.Sprintf("const %s = %s", names.of(object.Type()), object.Val().ExactString())
		case *types.Var:
			api[name] = "var " + names.of(object.Type())
		case *types.Func:
			api[name] = names.of(object.Type())
		case *types.TypeName:
			names.describeType(api, name, object.Type())
		}
	}
	return api
}

func exportedObjects(t *testing.T) map[string]types.Object {
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes, Dir: root}, "./...")
	check(t, err)
	objects := map[string]types.Object{}
	for _, p := range loaded {
		if p.Name == "main" || strings.Contains(p.PkgPath+"/", "/internal/") {
			continue
		}
		if len(p.Errors) > 0 {
			t.Fatal(p.Errors)
		}
		for _, name := range p.Types.Scope().Names() {
			if object := p.Types.Scope().Lookup(name); object.Exported() {
				objects[strings.TrimPrefix(p.PkgPath, module+"/")+"."+name] = object
			}
		}
	}
	return objects
}

func inModule(object types.Object) bool {
	return object.Pkg() != nil && strings.HasPrefix(object.Pkg().Path(), module+"/")
}

func (n publicNames) describeType(api map[string]string, name string, typ types.Type) {
	switch underlying := typ.Underlying().(type) {
	case *types.Struct:
		api[name] = "type struct"
		if types.Comparable(typ) {
			api[name] += ", comparable"
		}
		for i := range underlying.NumFields() {
			if field := underlying.Field(i); field.Exported() {
				api[name+"."+field.Name()] = n.describeField(field, underlying.Tag(i))
			}
		}
	case *types.Interface:
		// The whole list is one line, because a new method breaks every implementation.
		var methods []string
		for method := range underlying.Methods() {
			methods = append(methods, method.Name())
		}
		api[name] = "type interface with exactly " + strings.Join(methods, ", ")
	default:
		api[name] = "type " + n.of(underlying)
	}
	for method := range types.NewMethodSet(types.NewPointer(typ)).Methods() {
		if method.Obj().Exported() {
			api[name+"."+method.Obj().Name()] = "pointer method " + n.of(method.Type())
		}
	}
	for method := range types.NewMethodSet(typ).Methods() {
		if method.Obj().Exported() {
			api[name+"."+method.Obj().Name()] = "method " + n.of(method.Type())
		}
	}
}

func (n publicNames) describeField(field *types.Var, tag string) string {
	description := "field " + n.of(field.Type())
	if field.Embedded() {
		description = "embedded " + description
	}
	if key, ok := reflect.StructTag(tag).Lookup("json"); ok {
		description += fmt.Sprintf(" json:%q", key)
	}
	return description
}

// of writes a type with no aliases and no names of parameters, since a caller depends on neither.
func (n publicNames) of(typ types.Type) string {
	switch typ := types.Unalias(typ).(type) {
	case *types.Named:
		name, isPublic := n[typ.Obj()]
		if !isPublic {
			name = strings.Split(typ.String(), "[")[0]
		}
		if !isPublic && inModule(typ.Obj()) {
			name = unnameable + name
		}
		for argument := range typ.TypeArgs().Types() {
			name += "[" + n.of(argument) + "]"
		}
		return name
	case *types.Basic:
		return types.Typ[typ.Kind()].Name() // byte is uint8
	case *types.Pointer:
		return "*" + n.of(typ.Elem())
	case *types.Slice:
		return "[]" + n.of(typ.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", typ.Len(), n.of(typ.Elem()))
	case *types.Map:
		return "map[" + n.of(typ.Key()) + "]" + n.of(typ.Elem())
	case *types.Chan:
		return []string{"chan ", "chan<- ", "<-chan "}[typ.Dir()] + n.of(typ.Elem())
	case *types.Signature:
		return strings.TrimSuffix("func"+n.list(typ.Params(), typ.Variadic())+" "+n.list(typ.Results(), false), " ()")
	case *types.Interface:
		if typ.Empty() {
			return "any"
		}
	}
	return typ.String()
}

func (n publicNames) list(tuple *types.Tuple, variadic bool) string {
	var written []string
	for variable := range tuple.Variables() {
		written = append(written, n.of(variable.Type()))
	}
	if last := len(written) - 1; variadic {
		written[last] = "..." + strings.TrimPrefix(written[last], "[]")
	}
	return "(" + strings.Join(written, ", ") + ")"
}

package project

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite api.txt")

func TestPublicAPIIsAsListed(t *testing.T) {
	var lines []string
	for _, pkg := range publicPackages(t) {
		l := &apiList{pkg: pkg}
		l.addPackage()
		lines = append(lines, l.lines...)
	}
	slices.Sort(lines)
	lines = append(lines, internalImports(t)...)
	if *update {
		require.NoError(t, os.WriteFile("api.txt", []byte(strings.Join(lines, "\n")+"\n"), 0o644))
	}
	file, err := os.ReadFile("api.txt")
	require.NoError(t, err)
	listed := strings.FieldsFunc(string(file), func(r rune) bool { return r == '\n' || r == '\r' })
	differences := append(missing("removed: ", listed, lines), missing("added:   ", lines, listed)...)
	if len(differences) > 0 {
		assert.Fail(t, `The public API has changed. If that is meant, run "make api".`, strings.Join(differences, "\n"))
	}
}

func TestNoPublicTypeIsAnAliasOfAnInternalOne(t *testing.T) {
	for _, pkg := range publicPackages(t) {
		for _, name := range pkg.Scope().Names() {
			object, isType := pkg.Scope().Lookup(name).(*types.TypeName)
			if isType && object.Exported() && object.IsAlias() {
				assert.NotContains(t, types.Unalias(object.Type()).String(), "/internal/", "%s.%s", pkg.Name(), name)
			}
		}
	}
}

// missing returns the lines that the others lack, each after the label.
func missing(label string, lines, others []string) (absent []string) {
	for _, line := range lines {
		if !slices.Contains(others, line) {
			absent = append(absent, label+line)
		}
	}
	return absent
}

// internalImports lists the internal packages that a library imports from another
// module. Users can upgrade the two apart, so these are a contract as well.
func internalImports(t *testing.T) (lines []string) {
	moduleOf, imports := map[string]string{}, map[string][]string{}
	for _, line := range list(t, "-f", `{{.ImportPath}} {{.Module.Path}} {{join .Imports " "}}`, module+"...") {
		words := strings.Fields(line)
		moduleOf[words[0]], imports[words[0]] = words[1], words[2:]
	}
	for pkg, all := range imports {
		for _, path := range all {
			if isLibrary(pkg) && strings.HasPrefix(path, module) && strings.Contains(path, "/internal/") && moduleOf[path] != moduleOf[pkg] {
				lines = append(lines, strings.ReplaceAll(moduleOf[pkg]+" imports "+path, module, ""))
			}
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

func isLibrary(pkg string) bool {
	top, _, _ := strings.Cut(strings.TrimPrefix(pkg, module), "/")
	return !slices.Contains([]string{"bench", "cmd", "e2e", "examples", "sdktest"}, top)
}

// publicPackages loads the packages of every module that users can import.
func publicPackages(t *testing.T) (packages []*types.Package) {
	var paths []string
	for _, path := range list(t, "-f", `{{if ne .Name "main"}}{{.ImportPath}}{{end}}`, module+"...") {
		if isLibrary(path) && !strings.Contains(path+"/", "/internal/") {
			paths = append(paths, path)
		}
	}
	compiled := map[string]string{}
	for _, line := range list(t, append([]string{"-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}"}, paths...)...) {
		path, file, _ := strings.Cut(line, " ")
		compiled[path] = file
	}
	load := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
	for _, path := range paths {
		pkg, err := load.Import(path)
		require.NoError(t, err)
		packages = append(packages, pkg)
	}
	return packages
}

// apiList collects a line for each exported name, field and method of a package.
type apiList struct {
	pkg   *types.Package
	lines []string
}

func (l *apiList) add(name, declaration string) {
	l.lines = append(l.lines, strings.TrimPrefix(l.pkg.Path(), module)+"."+name+" "+declaration)
}

func (l *apiList) text(t types.Type) string {
	return types.TypeString(t, func(p *types.Package) string {
		if p == l.pkg {
			return ""
		}
		return p.Name()
	})
}

func (l *apiList) addPackage() {
	for _, name := range l.pkg.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch object := l.pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			l.add(name, fmt.Sprintf("const %s = %s", l.text(object.Type()), object.Val()))
		case *types.Var:
			l.add(name, "var "+l.text(object.Type()))
		case *types.Func:
			l.add(name, l.text(object.Type()))
		case *types.TypeName:
			l.addType(name, object.Type())
		}
	}
}

// addType lists a type with its fields and methods.
func (l *apiList) addType(name string, t types.Type) {
	declaration := "type" + strings.TrimPrefix(l.text(t), name) // with its type parameters
	if alias, ok := t.(*types.Alias); ok {
		declaration += " = " + l.text(alias.Rhs())
	}
	receiver := types.Type(types.NewPointer(t))
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		l.add(name, declaration+" struct")
		l.addFields(name, underlying)
	case *types.Interface:
		l.add(name, declaration+" interface")
		receiver = t
	default:
		l.add(name, declaration+" "+l.text(underlying))
	}
	onValue := types.NewMethodSet(t)
	for method := range types.NewMethodSet(receiver).Methods() {
		kind := "method"
		if onValue.Lookup(method.Obj().Pkg(), method.Obj().Name()) == nil {
			kind = "pointer method"
		}
		if method.Obj().Exported() {
			l.add(name+"."+method.Obj().Name(), kind+strings.TrimPrefix(l.text(method.Type()), "func"))
		}
	}
}

func (l *apiList) addFields(name string, s *types.Struct) {
	for field := range s.Fields() {
		if field.Exported() {
			l.add(name+"."+field.Name(), "field "+l.text(field.Type()))
		} else if embedded, ok := field.Type().Underlying().(*types.Struct); ok && field.Embedded() {
			l.addFields(name, embedded)
		}
	}
}

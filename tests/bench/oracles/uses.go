// Prints what go/types says each file of a module uses, in the form that tests/bench/dependants.py reads.
// Packages from outside must be vendored; what is missing stays untyped.
package main

import (
	"encoding/json"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	root, module string
	positions    = token.NewFileSet()
	packages     = map[string]*types.Package{}
	concrete     []types.Type
	files        []string
	uses         [][]any
)

type sources struct{}

func (sources) Import(path string) (*types.Package, error) {
	if path == "unsafe" {
		return types.Unsafe, nil
	}
	if known, ok := packages[path]; ok {
		return known, nil
	}
	standard := filepath.Join(build.Default.GOROOT, "src")
	folders := []string{filepath.Join(root, "vendor", path), filepath.Join(standard, path), filepath.Join(standard, "vendor", path)}
	if rest, ok := strings.CutPrefix(path+"/", module+"/"); ok {
		folders = []string{filepath.Join(root, rest)}
	}
	for _, folder := range folders {
		if found, err := build.ImportDir(folder, 0); err == nil {
			packages[path] = check(path, folder, found.GoFiles, nil)
			return packages[path], nil
		}
	}
	return nil, fs.ErrNotExist
}

func check(path, folder string, names []string, info *types.Info) *types.Package {
	var parsed []*ast.File
	for _, name := range names {
		file, _ := parser.ParseFile(positions, filepath.Join(folder, name), nil, parser.SkipObjectResolution)
		parsed = append(parsed, file)
	}
	config := types.Config{Importer: sources{}, IgnoreFuncBodies: info == nil, Error: func(error) {}}
	checked, _ := config.Check(path, positions, parsed, info)
	return checked
}

func place(position token.Pos) (string, int) {
	at := positions.PositionFor(position, false)
	path, _ := filepath.Rel(root, at.Filename)
	return filepath.ToSlash(path), at.Line
}

func record(kind string, at token.Pos, object types.Object) {
	if object.Pkg() == nil || !strings.HasPrefix(object.Pkg().Path(), module) {
		return
	}
	user, userLine := place(at)
	file, line := place(object.Pos())
	uses = append(uses, []any{kind, user, userLine, file, line, object.Name()})
}

func typesOf(checked *types.Package) (found []types.Type) {
	for _, name := range checked.Scope().Names() {
		if named, ok := checked.Scope().Lookup(name).(*types.TypeName); ok && !types.IsInterface(named.Type()) {
			found = append(found, types.NewPointer(named.Type()))
		}
	}
	return found
}

func report(path, folder string, names []string) {
	info := &types.Info{Uses: map[*ast.Ident]types.Object{}, Selections: map[*ast.SelectorExpr]*types.Selection{}}
	checked := check(path, folder, names, info)
	for _, name := range names {
		file, _ := filepath.Rel(root, filepath.Join(folder, name))
		files = append(files, filepath.ToSlash(file))
	}
	for name, object := range info.Uses {
		if object.Parent() == nil {
			record("member", name.Pos(), object)
		} else if object.Pkg() != nil && object.Parent() == object.Pkg().Scope() {
			record("name", name.Pos(), object)
		}
	}
	candidates := append(typesOf(checked), concrete...)
	for selector, selection := range info.Selections {
		method, ok := selection.Obj().(*types.Func)
		if !ok || method.Pkg() == nil {
			continue
		}
		wanted, ok := selection.Recv().Underlying().(*types.Interface)
		if !ok {
			wanted, ok = method.Type().(*types.Signature).Recv().Type().Underlying().(*types.Interface)
		}
		for _, candidate := range candidates {
			if ok && types.Implements(candidate, wanted) {
				if run, _, _ := types.LookupFieldOrMethod(candidate, true, method.Pkg(), method.Name()); run != nil {
					record("dispatch", selector.Sel.Pos(), run)
				}
			}
		}
	}
}

func main() {
	root, _ = filepath.Abs(os.Args[1])
	build.Default.CgoEnabled = false
	manifest, _ := os.ReadFile(filepath.Join(root, "go.mod"))
	module = string(regexp.MustCompile(`(?m)^module\s+(\S+)`).FindSubmatch(manifest)[1])
	own := map[string]*build.Package{}
	filepath.WalkDir(root, func(folder string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() {
			return nil
		}
		if name := entry.Name(); name == "vendor" || name == "testdata" || name[0] == '.' {
			return filepath.SkipDir
		}
		if found, err := build.ImportDir(folder, 0); err == nil {
			path := module + filepath.ToSlash(strings.TrimPrefix(folder, root))
			own[path] = found
			plain, _ := sources{}.Import(path)
			concrete = append(concrete, typesOf(plain)...)
		}
		return nil
	})
	for path, found := range own {
		report(path, found.Dir, append(found.GoFiles, found.TestGoFiles...))
		report(path+"_test", found.Dir, found.XTestGoFiles)
	}
	json.NewEncoder(os.Stdout).Encode(map[string]any{"files": files, "uses": uses})
}

package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// call is one function of the C library.
type call struct {
	name              string // without MPI_
	body              string // in Go. It is empty if the call is missing
	words             int    // how many arguments it has
	kind              string // of the argument whose handler gets its errors
	owner             int    // which that is, or -1
	anytime, constant bool
	extension         bool // its name starts with MPIX_ too
}

// In these, $ is the next argument, # says whether counts are wide, and @ is the result.
var (
	parameters = map[string]string{
		"int": "int(int32($))", "aint": "int($)", "count": "countOf($, #)", "bool": "int32($) != 0", "address": "$", "string": "stringAt($)",
		"ints": "numbers{$, false}", "aints": "numbers{$, true}", "counts": "numbers{$, #}",
		"abi.Handle": "abi.Handle($)", "*abi.Status": "statusAt($)", "statuses": "statuses($)",
		"*communicator": "comms.get(abi.Handle($))", "*window": "windows.get(abi.Handle($))", "*file": "files.get(abi.Handle($))",
		"*datatype": "datatypes.get(abi.Handle($))", "*op": "ops.get(abi.Handle($))", "*errhandler": "errhandlers.get(abi.Handle($))",
		"group": "*groups.get(abi.Handle($))", "*info": "infoOf(abi.Handle($))",
		"data":      "data{$, countOf($, #), abi.Handle($)}",
		"buffer":    "data{$, countOf($, #), abi.Handle($)}.buffer()",
		"target":    "target{int(int32($)), int($), data{0, countOf($, #), abi.Handle($)}.buffer()}",
		"varying":   "varying{$, numbers{$, #}, numbers{$, #}, abi.Handle($)}",
		"typed":     "typed{$, numbers{$, #}, numbers{$, #}, array[abi.Handle]($)}",
		"wideTyped": "typed{$, numbers{$, #}, numbers{$, true}, array[abi.Handle]($)}",
	}
	results = map[string]string{
		"int": "*pointer[int32]($) = int32(@)", "bool": "*pointer[int32]($) = int32(flag(@))", "count": "putCount($, @, #)",
		"aint": "*pointer[int]($) = @", "address": "*pointer[address]($) = @", "abi.Handle": "*pointer[abi.Handle]($) = @",
		"abi.Status": "putStatus(statusAt($), @)",
	}
	owners = map[string]string{"*communicator": "Comm", "*window": "Win", "*file": "File"}

	binds     = regexp.MustCompile(`^(mpi|plan|i?access)([A-Z]\w*)?$`)
	wordStart = regexp.MustCompile(`[A-Z]`)
)

func readCalls(folder string) (calls []call, err error) {
	paths, _ := filepath.Glob(filepath.Join(folder, "*.go")) // the pattern is sound
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			return nil, err
		}
		for _, decl := range file.Decls {
			if f, ok := decl.(*ast.FuncDecl); ok && f.Recv == nil && binds.MatchString(f.Name.Name) {
				calls = append(calls, callsOf(f)...)
			}
		}
	}
	missing, err := readMissing(filepath.Join(folder, "missing.txt"))
	return append(calls, missing...), err
}

// cName turns CommRank into Comm_rank.
func cName(camel string) string {
	return camel[:1] + wordStart.ReplaceAllStringFunc(camel[1:], func(s string) string { return "_" + strings.ToLower(s) })
}

func callsOf(f *ast.FuncDecl) []call {
	function, match := f.Name.Name, binds.FindStringSubmatch(f.Name.Name)
	in, out, rest := typesOf(f.Type.Params), typesOf(f.Type.Results), match[2]
	switch match[1] {
	case "mpi":
		return formsOf(f, cName(rest), function+"(%s)", in, out)
	case "plan":
		plan := "var k collective\nk.Name = %q\n" + function + "(&k, %%s)\n"
		nonblocking := "I" + strings.ToLower(rest[:1]) + rest[1:]
		return append(formsOf(f, cName(rest), fmt.Sprintf(plan, rest)+"k.run()", in[1:], nil),
			formsOf(f, cName(nonblocking), fmt.Sprintf(plan, nonblocking)+"k.start()", in[1:], []string{"abi.Handle"})...)
	}
	name := func(verb string) string { return "File_" + cName(strings.Replace(function, "access", verb, 1)) }
	return append(formsOf(f, name("read"), function+"(reading, %s)", in[1:], out), formsOf(f, name("write"), function+"(writing, %s)", in[1:], out)...)
}

func typesOf(fields *ast.FieldList) (all []string) {
	for i := 0; fields != nil && i < len(fields.List); i++ {
		for range max(len(fields.List[i].Names), 1) {
			all = append(all, types.ExprString(fields.List[i].Type))
		}
	}
	return all
}

// directive returns the words that follow one, and whether f has it.
func directive(f *ast.FuncDecl, name string) ([]string, bool) {
	for i := 0; f.Doc != nil && i < len(f.Doc.List); i++ {
		if rest, found := strings.CutPrefix(f.Doc.List[i].Text, "//mpi:"+name); found {
			return strings.Fields(rest), true
		}
	}
	return nil, false
}

// formsOf takes statements with a place for the arguments. The last gives the results.
func formsOf(f *ast.FuncDecl, name, statements string, in, out []string) (calls []call) {
	k := call{kind: "Comm", owner: -1}
	_, k.extension = directive(f, "extension")
	if _, k.anytime = directive(f, "anytime"); strings.HasPrefix(name, "File_") {
		k.kind = "File"
	}
	numbered := func(template string) string {
		for ; strings.Contains(template, "$"); k.words++ {
			template = strings.Replace(template, "$", fmt.Sprintf("a[%d]", k.words), 1)
		}
		return template
	}
	var args, values, stores []string
	for _, typ := range in {
		if kind := owners[typ]; kind != "" && k.owner < 0 {
			k.kind, k.owner = kind, k.words
		}
		args = append(args, numbered(parameterOf(typ)))
	}
	for i, typ := range out {
		values = append(values, "r"+strconv.Itoa(i))
		stores = append(stores, strings.Replace(numbered(results[typ]), "@", values[i], 1))
	}
	body := fmt.Sprintf(statements, strings.Join(args, ", "))
	if last := strings.LastIndex(body, "\n") + 1; out != nil {
		body = body[:last] + strings.Join(values, ", ") + " := " + body[last:] + "\n" + strings.Join(stores, "\n")
	}
	add := func(wide bool, names []string) {
		for _, k.name = range names {
			k.body = strings.ReplaceAll(body, "#", strconv.FormatBool(wide))
			_, constant := directive(f, "constant")
			k.constant = constant && !wide
			calls = append(calls, k)
		}
	}
	also, _ := directive(f, "also")
	if add(false, append(also, name)); strings.Contains(body, "#") {
		wide, _ := directive(f, "wide")
		add(true, append(wide, name+"_c"))
	}
	return calls
}

func parameterOf(typ string) string {
	if template, listed := parameters[typ]; listed {
		return template
	}
	if to, isPointer := strings.CutPrefix(typ, "*"); isPointer {
		return "pointer[" + to + "]($)"
	}
	return typ + "($)" // an array
}

func readMissing(path string) (calls []call, err error) {
	text, err := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if line[0] == '#' {
			continue
		}
		k := call{kind: "Comm", owner: -1}
		_, _ = fmt.Sscan(line, &k.name, &k.kind, &k.owner) // the last two are optional
		k.words, k.anytime = k.owner+1, strings.HasPrefix(k.name, "T_")
		calls = append(calls, k)
	}
	return calls, err
}

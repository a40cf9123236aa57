// Prints what the TypeScript checker says each file uses, in the form that tests/bench/dependants.py reads.
const { execFileSync } = require("child_process");
const path = require("path");
const ts = require("typescript");

const root = path.resolve(process.argv[2]);
const listing = execFileSync("git", ["ls-files", "-z"], { cwd: root, encoding: "utf8", maxBuffer: 1e9 });
const files = listing.split("\0").filter((file) => /\.[cm]?tsx?$/.test(file));
const relative = (source) => path.relative(root, source.fileName).replaceAll("\\", "/");

const configs = new Map();
function optionsAbove(folder) {
  if (!configs.has(folder)) {
    const config = path.join(folder, "tsconfig.json");
    const found = folder === root ? [] : [...optionsAbove(path.dirname(folder))];
    if (ts.sys.fileExists(config)) {
      const host = { ...ts.sys, readDirectory: () => [], onUnRecoverableConfigFileDiagnostic() {} };
      found.unshift(ts.getParsedCommandLineOfConfigFile(config, {}, host).options);
    }
    configs.set(folder, found);
  }
  return configs.get(folder);
}

// One program holds every project. Nothing is installed, so an outer tsconfig stands in for a workspace's links.
const bundler = { module: ts.ModuleKind.Preserve, moduleResolution: ts.ModuleResolutionKind.Bundler };
const options = { ...bundler, target: ts.ScriptTarget.ESNext, jsx: ts.JsxEmit.Preserve, strict: true, types: [] };
const host = ts.createCompilerHost(options);
host.resolveModuleNameLiterals = (literals, file) =>
  literals.map((literal) => {
    const choices = file.startsWith(root) ? [...optionsAbove(path.dirname(file)), {}] : [{}];
    const tries = choices.map((own) => ts.resolveModuleName(literal.text, file, { ...own, ...bundler }, ts.sys));
    return tries.find((attempt) => attempt.resolvedModule) ?? tries[0];
  });
const program = ts.createProgram(files.map((file) => path.join(root, file)), options, host);
const checker = program.getTypeChecker();
const lineOf = (node) => node.getSourceFile().getLineAndCharacterOfPosition(node.getStart()).line + 1;
const uses = [];

function record(kind, node, symbol) {
  for (const declaration of symbol.declarations ?? []) {
    const name = ts.getNameOfDeclaration(declaration);
    if (name === node) continue;
    const file = relative(declaration.getSourceFile());
    uses.push([kind, relative(node.getSourceFile()), lineOf(node), file, lineOf(name ?? declaration), name?.text ?? "default"]);
  }
}

function visit(node) {
  ts.forEachChild(node, visit);
  if (ts.isNewExpression(node) || (ts.isCallExpression(node) && node.expression.kind === ts.SyntaxKind.SuperKeyword)) {
    const run = checker.getResolvedSignature(node)?.declaration;
    if (run && ts.isConstructorDeclaration(run)) {
      const file = relative(run.getSourceFile());
      uses.push(["member", relative(node.getSourceFile()), lineOf(node), file, lineOf(run), "constructor"]);
    }
  }
  if (!ts.isMemberName(node) && !ts.isStringLiteralLike(node)) return;
  let symbol = checker.getSymbolAtLocation(node);
  if (ts.isShorthandPropertyAssignment(node.parent)) symbol = checker.getShorthandAssignmentValueSymbol(node.parent);
  if (!symbol) return;
  if (ts.isStringLiteralLike(node)) {
    if (symbol.flags & ts.SymbolFlags.Module) record("import", node, symbol);
    return;
  }
  for (let step = symbol; step?.flags & ts.SymbolFlags.Alias; step = checker.getImmediateAliasedSymbol(step)) {
    if (step !== symbol) record("re-export", node, step);
    if (checker.isUnknownSymbol(checker.getAliasedSymbol(step))) return;
  }
  if (symbol.flags & ts.SymbolFlags.Alias) symbol = checker.getAliasedSymbol(symbol);
  const isMember = symbol.flags & (ts.SymbolFlags.ClassMember | ts.SymbolFlags.EnumMember);
  record(isMember ? "member" : "name", node, symbol);
}

for (const file of files) visit(program.getSourceFile(path.join(root, file)));
console.log(JSON.stringify({ files, uses }));

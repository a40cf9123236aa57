#compdef git-polaris
# git polaris completion for zsh. For `git polaris`, zsh's _git calls _git-polaris, and git's own calls _git_polaris.

__git_polaris_suggest() {
    local line
    local -a found
    for line in ${(f)"$(git-polaris completion zsh --suggest -- "$@" "$PREFIX" 2>/dev/null)"}; do
        if [[ $line == :paths ]]; then
            compset -P '--*='
            _files
            return
        fi
        found+=("${${${line//\\/\\\\}//:/\\:}/$'\t'/:}")
    done
    compset -P '--*='
    _describe -t polaris 'git polaris' found
}

_git-polaris() {
    __git_polaris_suggest "${(@Q)words[2,CURRENT-1]}"
}

_git_polaris() {
    emulate -L zsh -o extendedglob
    __git_polaris_suggest "${(@Q)words[3,CURRENT]}" && _ret=0
}

if [[ $zsh_eval_context[-1] == loadautofunc ]]; then
    _git-polaris "$@"
else
    compdef _git-polaris git-polaris
fi

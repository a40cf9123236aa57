# git polaris completion for bash. Git's own completion calls _git_polaris for `git polaris`.

__git_polaris_suggest() {
    local line
    COMPREPLY=()
    compopt +o nospace +o default +o bashdefault 2>/dev/null
    while IFS= read -r line; do
        line=${line%$'\r'}
        if [[ $line == :paths ]]; then
            compopt -o default 2>/dev/null
        else
            COMPREPLY+=("${line%%$'\t'*}")
        fi
    done < <(git ${__git_C_args:+"${__git_C_args[@]}"} polaris completion bash --suggest -- "$@" 2>/dev/null)
}

_git_polaris() {
    local at=1
    while ((at < COMP_CWORD)) && [[ ${COMP_WORDS[at]} != "${words[${__git_cmd_idx:-1}]-polaris}" ]]; do
        at=$((at + 1))
    done
    __git_polaris_suggest "${COMP_WORDS[@]:at+1:COMP_CWORD-at}"
}

__git_polaris_program() {
    __git_polaris_suggest "${COMP_WORDS[@]:1:COMP_CWORD}"
}

complete -F __git_polaris_program git-polaris

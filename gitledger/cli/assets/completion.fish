# git polaris completion for fish.

function __git_polaris_suggest
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l option (string match -r -- '^--[^=]+=' "$current"; or echo '')
    set -l at 1
    string match -qr 'git-polaris(.exe)?$' -- $words[1]; or set at (contains --index -- polaris $words)
    set -e words[1..$at]
    for line in (git-polaris completion fish --suggest -- $words "$current" 2>/dev/null)
        if test "$line" = :paths
            __fish_complete_path "$current"
        else
            printf '%s%s\n' "$option" "$line"
        end
    end
end

complete --command git-polaris --no-files --arguments '(__git_polaris_suggest)'
complete --command git --no-files --condition '__fish_git_using_command polaris' --arguments '(__git_polaris_suggest)'

# Completes batchfit in fish, by asking batchfit itself.

function __batchfit_complete
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l current (commandline --current-token --cut-at-cursor)
    set -l program (string replace --regex '^~' $HOME -- $words[1])
    set -l answer ($program __complete $words[2..] ":$current" 2>/dev/null)
    # For a command that it does not know, fish offers files.
    switch "$answer[1]"
        case words
            string join \n -- $answer[2..]
        case files
            complete --do-complete "__batchfit_any_file $current"
        case folders
            complete --do-complete "__batchfit_any_file $current" | string match --regex '.*/$'
        case command
            set -e words[1..(contains --index -- -- $words)]
            complete --do-complete (string join ' ' -- (string escape -- $words) "$current")
    end
end

complete --command batchfit --no-files --arguments '(__batchfit_complete)'

#compdef batchfit
# Completes batchfit in zsh, by asking batchfit itself.

_batchfit() {
  local -a answer candidates
  local program=${(Q)words[1]/#\~/$HOME} start=${words[(i)--]}
  answer=("${(@f)$($program __complete "${(@Q)words[2,CURRENT-1]}" ":$PREFIX" 2>/dev/null)}")
  case $answer[1] in
    words)
      candidates=("${(@)${(@)answer[2,-1]//:/\\:}/$'\t'/:}")
      _describe batchfit candidates
      ;;
    files) compset -P '*='; _files ;;
    folders) compset -P '*='; _files -/ ;;
    command)
      shift $start words
      (( CURRENT -= start ))
      _normal
      ;;
  esac
}

# This file is either found on $fpath, or sourced.
if [[ $funcstack[1] == _batchfit ]]; then
  _batchfit "$@"
else
  compdef _batchfit batchfit
fi

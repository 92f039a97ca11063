# shellcheck shell=bash
# Completes batchfit in bash, by asking batchfit itself.

_batchfit() {
  local line=${COMP_LINE:0:COMP_POINT} words=() part kind candidate
  # Bash also splits words at = and :, so the parts that touch are joined again.
  for part in "${COMP_WORDS[@]:0:COMP_CWORD}" ""; do
    if [[ ${#words[@]} -eq 0 || $line == [[:space:]]* ]]; then words+=(""); fi
    line=${line#"${line%%[![:space:]]*}"}
    line=${line#"$part"}
    words[${#words[@]} - 1]+=$part
  done
  local last=$((${#words[@]} - 1))
  local current=${words[last]}$line

  COMPREPLY=()
  {
    read -r kind
    while IFS=$'\t' read -r candidate _; do
      COMPREPLY+=("${candidate#"${current%"$2"}"}")
    done
  } < <("${1/#\~/$HOME}" __complete "${words[@]:1:last-1}" ":$current" 2>/dev/null)

  # With no candidates, bash offers files. The bash of macOS has no compopt to prevent that.
  case $kind in
    words) compopt +o default 2>/dev/null ;;
    folders) compopt +o default -o dirnames 2>/dev/null ;;
    command) _batchfit_command "$2" ;;
  esac
  return 0
}

_batchfit_command() {
  local start=1 name
  while [[ ${COMP_WORDS[start - 1]} != -- && $start -lt $COMP_CWORD ]]; do start=$((start + 1)); done
  if declare -F _command_offset >/dev/null; then
    _command_offset "$start"
  elif [[ $start -eq $COMP_CWORD && $1 != */* ]]; then
    while read -r name; do COMPREPLY+=("$name"); done < <(compgen -c -- "$1")
  fi
}

complete -o default -F _batchfit batchfit

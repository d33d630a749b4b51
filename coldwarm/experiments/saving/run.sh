#!/bin/sh
# Starts a command with the caches and settings that coldwarm saved for it.
#
#   run COMMAND...          start it
#   run --facts [PYTHON]    print the facts of this machine that manifest.txt is compared with
#   run --check [PYTHON]    exit with 1, and say why, if this folder must not be used here
#
# This folder is only read. The caches are copied to the temp folder, once for each user.
# shellcheck disable=SC2016,SC2088,SC2317,SC2329

tuned_here=$(dirname -- "$(readlink -f -- "$0")")
tuned_copy=

# A fact that begins with "key" is part of the caches' keys, so another value only causes a miss.
facts() {
    echo "arch: $(uname -m)"
    echo "cpu features: $(cpu_says 'flags|Features' | tr ' ' '\n' | grep -E \
        '^(s?sse|avx|amx|fma|f16c|bmi|abm|popcnt|movbe|adx|gfni|v?aes|v?pclmul|sha|asimd|s[vm]e|fphp|bf16|i8mm|atomics|crc32)' |
        LC_ALL=C sort | paste -sd ' ')"
    #@facts
}

cpu_says() {
    sed -n -E "/^\$/q; s/^($1)[[:space:]]*: *//p" /proc/cpuinfo
}

gpus_say() {
    nvidia-smi "--query-gpu=$1" --format=csv,noheader </dev/null | LC_ALL=C sort -u | paste -sd ','
}

# Asks the Python that the command names, or else the one that filled the caches.
versions() {
    case ${1##*/} in
        python | python[0-9]*) tuned_python=$1 ;;
        *) tuned_python=$2 ;;
    esac
    shift 2
    "$tuned_python" -B -c '
import os, sys
print("python: %d.%d" % sys.version_info[:2])
found = {}
for folder in reversed(sys.path):
    for entry in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        if entry.endswith((".dist-info", ".egg-info")):
            name, _, version = entry.rpartition(".")[0].partition("-")
            found[name.lower().replace("_", "-").replace(".", "-")] = version
for name in sys.argv[1:]:
    print(name + ":", found.get(name, "not found"))' "$@" </dev/null
}

# Sets tuned_other to the facts that differ, and fails if they could make the saved code wrong.
fits() {
    tuned_facts=$(facts "$1" 2>/dev/null)
    tuned_wanted=$(grep -v '^#' "$tuned_here/manifest.txt")
    [ "$tuned_facts" = "$tuned_wanted" ] && return
    tuned_other=$(printf '%s\n' "$tuned_facts" | grep -vxF -e "$tuned_wanted" | sed 's/^key //' |
        cut -c 1-60 | head -n 3 | paste -sd ';')
    [ "$(printf '%s\n' "$tuned_facts" | grep -v '^key ')" = "$(printf '%s\n' "$tuned_wanted" | grep -v '^key ')" ]
}

warn() {
    printf '%s\n' "$0: warning: $1" >&2
}

is_filled() {
    [ -n "$(ls -A -- "$1" 2>/dev/null)" ]
}

wipe() {
    chmod -R u+w -- "$1" 2>/dev/null
    rm -rf -- "$1"
}

# Makes the folder $2 a copy of $1, unless it holds something. The copy is made beside it, is given
# to the function $3, and is then renamed, so that no start ever sees a part of it.
place() {
    is_filled "$2" || (
        work=${2%/*}/.${2##*/}.tuned
        mkdir -p -- "$work" && exec 9<"$work" || exit
        # With the lock, one start copies for all, and clears away what a killed one has left.
        if flock 9; then part=$work/copy; else part=$(mktemp -u "$work/copy-XXXXXX"); fi
        is_filled "$2" || {
            wipe "$part"
            cp -RPp -- "$1" "$part" && chmod -R u+w -- "$part" && "$3" "$part" && mv -T -- "$part" "$2"
        } || wipe "$part"
        is_filled "$2" && rmdir -- "$work"
    ) 2>/dev/null
    is_filled "$2"
}

# Sets tuned_copy to the folder $1 in a private folder of this user's in the temp folder.
choose_copy() {
    case ${TMPDIR:-} in
        '' | [!/]* | *[!A-Za-z0-9_./-]*) tuned_temp=/tmp ;; # compilers fail on other names
        *) tuned_temp=$TMPDIR ;;
    esac
    tuned_user=$(id -u)
    for tuned_try in 1 2 3 4 5 6 7 8; do
        tuned_copy=$tuned_temp/tuned-@ID@-$tuned_user-$tuned_try/$1
        mkdir -m 700 "${tuned_copy%/*}" 2>/dev/null
        # Caches hold code, so nobody else's folder will do. Nor will one that a cleaner has thinned.
        if [ -n "$(find "${tuned_copy%/*}" -prune -type d -user "$tuned_user" 2>/dev/null)" ] &&
            { [ "$1" != cache ] || ! is_filled "$tuned_copy" || [ -e "$tuned_copy/whole" ]; }; then
            return
        fi
    done
    tuned_copy=
    return 1
}

finish_copy() {
    : #@paths
    : >"$1/whole"
}

# Puts a cache that no variable moves in its place. One that is there already stays as it is.
put() {
    place "$tuned_here/outside/$1" "$2" true || warn "the cache $2 could not be put in place."
}

need_own() {
    [ -n "$tuned_copy" ] || choose_copy empty || tuned_copy=$(mktemp -d) || exit
    mkdir -p "$tuned_copy/own"
}

own_settings() {
    : #@own
}

# Fills in {cache}, as coldwarm does, and becomes the command.
start() {
    for tuned_word do
        shift
        tuned_done=
        while [ "${tuned_word#*"{cache}"}" != "$tuned_word" ]; do
            need_own
            tuned_done=$tuned_done${tuned_word%%"{cache}"*}$tuned_copy/own
            tuned_word=${tuned_word#*"{cache}"}
        done
        set -- "$@" "$tuned_done$tuned_word"
    done
    exec "$@"
}

start_untuned() {
    warn "$1. Starting without the saved caches and settings."
    shift
    tuned_copy=
    own_settings
    start "$@"
}

#@defaults
tuned_other=
tuned_misfit="manifest.txt does not fit this machine"
case ${1:-} in
    '') echo "Usage: $0 COMMAND..." >&2 && exit 2 ;;
    --facts) facts "${2:-}" 2>/dev/null; exit 0 ;;
    --check) fits "${2:-}" && exit 0; warn "$tuned_misfit${tuned_other:+ ($tuned_other)}."; exit 1 ;;
esac

if ! fits "$1"; then
    start_untuned "$tuned_misfit${tuned_other:+ ($tuned_other)}" "$@"
elif [ -n "$tuned_other" ]; then
    warn "the saved caches may miss, since this differs from manifest.txt ($tuned_other)."
fi
if [ -d "$tuned_here/cache" ] &&
    ! { choose_copy cache && place "$tuned_here/cache" "$tuned_copy" finish_copy; }; then
    start_untuned "the caches could not be copied to $tuned_temp" "$@"
fi
own_settings
#@settings
start "$@"

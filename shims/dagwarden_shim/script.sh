# Stands in for the scripts of a node that has a POST script of its own.
#
#     script.sh pre|post|hold REFUND_FILE RETRIES SPARE RETRY [JOB_RESULT] [SHIM_WORDS] -- [SCRIPT]
#
# DAGMan gives such a node more tries than the user's RETRIES, to pay for refunds. Once the user's
# are spent, this fails each try before its job. The POST shim runs the SCRIPT; if the shim is gone
# or killed, this does. The guard's copy begins by setting $refund_files and defining `shim`.

role=$1 file=$refund_files/$2 retries=$3 spare=$4 retry=$5
shift 5

end_with() {
    [ "$1" -ge 0 ] && exit "$1"
    shim end "$1" # it can die of a signal without calling the site's crash reporter
}

[ -r "$file" ] && read -r _ dagman refunds last_result <"$file"
[ "$dagman" = "${CONDOR_ID%.*}" ] || refunds=0 last_result=$spare
own_retry=$((retry - refunds))

if [ "$own_retry" -gt "$retries" ]; then
    # A failed submit makes DAGMan skip to the last retry, and then run the POST script.
    [ "$role $1" = "post -1001" ] || end_with "$last_result"
    own_retry=$retries
fi

if [ "$role" = pre ]; then
    # The submit filter puts this first. An earlier DAGMan's is emptied.
    if [ "$refunds" -gt 0 ]; then
        echo "RETRY = $own_retry" >"$file.sub"
    elif [ -s "$file.sub" ]; then
        true >"$file.sub"
    fi
fi

for word; do
    shift
    [ "$word" = :dagwarden-retry: ] && word=$own_retry
    set -- "$@" "$word"
done

# The shim writes the status to end with, as soon as it has one, and again if that changes.
if [ "$1" != -- ]; then
    { said=$(shim "$role" "$file" "$retries" "$spare" "$retry" "$@" 3>&1 >&4 4>&-); } 4>&1
    [ "$said" ] && end_with "${said##* }"
fi

while [ "$1" != -- ]; do shift; done
shift
case $1 in
    "") exit 0 ;;
    */*) exec "$@" ;;
    *) program=./$1 && shift && exec "$program" "$@" ;;
esac

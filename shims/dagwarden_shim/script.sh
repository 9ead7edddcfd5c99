# Stands in for the scripts of a node that has a POST script of its own.
#
#     script.sh post RETRIES RETRY STOP STAND_IN KEPT JOB_RESULT NODE JOBID -- SCRIPT
#     script.sh pre RETRIES RETRY STOP STAND_IN NAME DEFER -- SCRIPT
#     script.sh hold RETRIES RETRY STOP STAND_IN -- SCRIPT
#
# DAGMan gives such a node one try more than the user's RETRIES, unless it ends with STOP. That is
# the user's UNLESS-EXIT, or one of ours, or 0 if there is no spare try. Where the SCRIPT itself ends
# with STOP, DAGMan gets the STAND_IN. KEPT is the DEFER status and the node's ABORT-DAG-ON.
# The shim runs the SCRIPT, since a shell cannot tell a signal from an exit code; if the shim is
# gone or killed, this does.
# The guard's copy begins by setting $failed_pre and $final_results, and defining `shim`.

role=$1 retries=$2 retry=$3 stop=$4 stand_in=$5
shift 5
report=
own_retry=$((retry > retries ? retries : retry))
case $role in
    post) kept=$1 job_result=$2 report="$2 $3 $own_retry $4 ${1%,*}" && shift 4 ;;
    pre) file=$failed_pre/$1 defer=$2 && shift 2 ;;
esac
shift
for word; do
    shift
    [ "$word" = :dagwarden-retry: ] && word=$own_retry
    set -- "$@" "$word"
done

end_with() {
    [ "$1" -ge 0 ] && exit "$1"
    shim end "$1" # it can die of a signal without calling the site's crash reporter
}

# The spare try is not for a PRE script's failure, so it repeats that without running anything.
if [ "$role" = pre ] && [ "$retry" -gt "$retries" ] && [ -r "$file" ]; then
    read -r dagman result <"$file"
    [ "$dagman" = "$CONDOR_ID" ] && [ "$result" != 0 ] && end_with "$result"
fi

set -f
{ result=$(shim run $report -- "$@" 3>&1 >&4 4>&-); } 4>&1
if [ -z "$result" ]; then
    case $1 in
        */*) ;;
        *) program=./$1 && shift && set -- "$program" "$@" ;;
    esac
    [ "$stop" = 0 ] && exec "$@"
    "$@"
    result=$?
fi

if [ "$role $retry" = "pre $retries" ] && { [ "$result" != 0 ] || [ -e "$file" ]; }; then
    [ "$result" = "$defer" ] && [ "$defer" != 0 ] || echo "$CONDOR_ID $result" 2>/dev/null >"$file"
elif [ "$role" = post ] && [ "$stop" != 0 ]; then
    case ,0,$kept, in *,$result,*) end_with "$result" ;; esac
    case "$retry $final_results" in "$retries "*",$job_result,"*) end_with "$stop" ;; esac
fi
[ "$result" = "$stop" ] && [ "$retry" -le "$retries" ] && result=$stand_in
end_with "$result"

# Stands in for the scripts of a node that has a POST script of its own.
#
#     script.sh post RETRIES RETRY STOP IS_ADDED KEPT JOB_RESULT NODE JOBID -- SCRIPT
#     script.sh pre RETRIES RETRY NAME DEFER -- SCRIPT
#     script.sh hold RETRIES RETRY -- SCRIPT
#
# DAGMan gives such a node one try more than the user's RETRIES, unless it ends with STOP. That is
# the user's UNLESS-EXIT, or one that IS_ADDED. KEPT is its DEFER status and its ABORT-DAG-ON.
# The shim runs the SCRIPT, since a shell cannot tell a signal from an exit code; if the shim is
# gone or killed, this does.
# The guard's copy begins by setting $failed_pre and $final_results, and defining `shim`.

role=$1 retries=$2 retry=$3
shift 3
report=
own_retry=$((retry > retries ? retries : retry))
case $role in
    post) stop=$1 is_added=$2 kept=$3 job_result=$4 report="$4 $5 $own_retry $6 ${3%,*}" ;;
    pre) file=$failed_pre/$1 defer=$2 ;;
esac
while [ "$1" != -- ]; do shift; done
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
        */*) "$@" ;;
        *) program=./$1 && shift && "$program" "$@" ;;
    esac
    result=$?
fi

if [ "$role $retry" = "pre $retries" ] && { [ "$result" != 0 ] || [ -e "$file" ]; }; then
    [ "$result" = "$defer" ] && [ "$defer" != 0 ] || echo "$CONDOR_ID $result" 2>/dev/null >"$file"
elif [ "$role" = post ] && [ "$stop" != 0 ]; then
    case ,0,$kept, in *,$result,*) end_with "$result" ;; esac
    case "$retry $final_results" in "$retries "*",$job_result,"*) end_with "$stop" ;; esac
    [ "$is_added $result" = "1 $stop" ] && [ "$retry" -le "$retries" ] && result=$((stop + 3))
fi
end_with "$result"

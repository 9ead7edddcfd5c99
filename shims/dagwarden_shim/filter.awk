# Hands HTCondor a node's submit file as it stands now, with the guard's lines before each queue.
#
#     awk -f filter.awk NODE FILE ENDS_WITH FINAL_CODES [post [RETRIES]] [dag-flag]
#
# DAGMan reads the output in place of FILE. NODE and FILE are percent-encoded. The guard's copy of
# this program begins by setting FOLDER, SCOPE, RULES, MARK and WAKE. A node that has a POST script
# says so, and one with a spare try gives the RETRIES that the user wrote.
# It is POSIX awk because it runs for each submit, and must run when our Python is gone.
# HTCondor runs a submit file whose name ends in | as a command. That works in 23.9 and 25.14, but
# is not in its manual.

BEGIN {
    OPTIONAL_INCLUDE = "include ifexist : "
    DEEPEST_INCLUDE = 8
    # A copy that went to plain condor_submit_dag has no wrapper to bring the service back.
    if (MARK != "" && (getline nothing < MARK) < 0) system(WAKE)
    if (has_dag_flag = ARGV[ARGC - 1] == "dag-flag") ARGC--  # the node's VARS have it
    file = decoded(ARGV[2])
    if (!read_submit_file(file ~ /^\// ? file : "./" file)) {
        print "error : cannot read " file
        exit
    }
    macros["$(DagwardenFolder)"] = FOLDER
    macros["$(DagwardenScope)"] = SCOPE
    macros["$(JOB)"] = decoded(ARGV[1])
    rules = "DagwardenReport = " ARGV[3] "\nDagwardenFinalCodes = " ARGV[4] "\n"
    rules = rules "DagwardenHasPost = " (ARGC > 5) "\nDagwardenHasSpare = " (ARGC > 6) "\n"
    rules = rules included(RULES, 0)
    if (has_dag_flag && ("pwd -P" | getline folder) > 0) print "DagwardenSubmitDir = " folder
    if (names_itself) print "SUBMIT_FILE = " file
    if (ARGC > 6) print_own_retry(ARGV[6])
    print_with(rules)
    exit
}

# To the job, the spare try is the user's last one again.
function print_own_retry(retries) {
    print "DagwardenIsSpare = (int($Fq(RETRY)) > " retries ") =?= true ? 1 : 0"
    print "if $INT(DagwardenIsSpare)\nRETRY = " retries "\nDagwardenOnSpare = true\nendif"
}

function read_submit_file(path,    line, status) {
    while ((status = (getline line < path)) > 0) {
        lines[++line_count] = line
        if (index(tolower(line), "submit_file")) names_itself = 1
        look_for_dag_flag(line)
    }
    return status == 0
}

# A job with the word -Dag may be a DAGMan, which the rules then hand to the guard.
function look_for_dag_flag(line,    path) {
    if (tolower(line) ~ /(^|[ \t"'=])-dag([^a-z0-9_]|$)/) has_dag_flag = 1
    if (tolower(line) !~ /^[ \t]*include[ \t]*(ifexist[ \t]*)?:/) return
    path = stripped(substr(line, index(line, ":") + 1))
    path = (path ~ /^\// ? "/." : "././") path  # a stream of its own, should FILE include itself
    if (followed[path]++) return
    while ((getline line < path) > 0) look_for_dag_flag(line)
    close(path)
}

# A `queue` may not sit in an included file, so the user's text cannot simply be included.
function print_with(rules,    has_queue, n) {
    has_queue = find_queue_lines()
    for (n = 1; n <= line_count; n++) print (n in queue_lines ? rules : "") lines[n]
    if (!has_queue) printf "\n%s", rules
}

# Leaves out the word where it is data: in a continued line, an @= value or a list of items.
function find_queue_lines(    n, line, statement, first, closer, name, value, found) {
    for (n = 1; n <= line_count; n++) {
        line = stripped(lines[n])
        if (closer != "") {
            if (closer == line || closer == substr(line, 1, 1)) closer = ""
            continue
        }
        if (statement == "") first = n
        statement = statement (statement != "" && line ~ /^#/ ? substr(line, length(line)) : line)
        if (statement ~ /\\$/ && statement !~ /^#/) {
            statement = substr(statement, 1, length(statement) - 1)
            continue
        }
        name = statement
        sub(/[ \t].*/, "", name)
        value = stripped(substr(statement, length(name) + 1))
        if (tolower(name) ~ /^(queue|iter|itera|iterat|iterate)$/ && value !~ /^@?=/) {
            found = queue_lines[first] = 1
            if (gsub(/\(/, "(", value) > gsub(/\)/, ")", value)) closer = ")"
        } else if (value ~ /^@=/ && name !~ /^#/) {
            closer = "@" stripped(substr(value, 3))
        }
        statement = ""
    }
    return found
}

# Does `include ifexist` itself: given a missing file, DAGMan 23.9 fails the whole submit.
function included(path, depth,    text, line, macro, at) {
    for (macro in macros)
        if (at = index(path, macro))
            path = substr(path, 1, at - 1) macros[macro] substr(path, at + length(macro))
    while (depth < DEEPEST_INCLUDE && (getline line < path) > 0) {
        if (index(line, OPTIONAL_INCLUDE) == 1)
            text = text included(substr(line, length(OPTIONAL_INCLUDE) + 1), depth + 1)
        else
            text = text line "\n"
    }
    close(path)
    return text
}

function stripped(text) {
    sub(/^[ \t\r]+/, "", text)
    sub(/[ \t\r]+$/, "", text)
    return text
}

function decoded(word,    text, at, code) {
    while (at = index(word, "%")) {
        code = 16 * digit(substr(word, at + 1, 1)) + digit(substr(word, at + 2, 1))
        text = text substr(word, 1, at - 1) sprintf("%c", code)
        word = substr(word, at + 3)
    }
    return text word
}

function digit(letter) {
    return index("0123456789ABCDEF", letter) - 1
}

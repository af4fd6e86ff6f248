# shellcheck shell=bash
# The main job, step by step, on a server and data of its own.

explain() {
  printf '\n== %s\n' "$*"
}

# Shows a command line, and runs it.
run() {
  printf '\n$ %s\n' "$1"
  eval "$1" 2>&1
}

folder=$(mktemp -d -t deltaq-demo-XXXXXX)
cp examples/orders.toml examples/shop.sql "$folder"
cd "$folder" || exit

explain "Start a server. It needs a folder, and nothing else."
printf '\n$ deltaqd --data data\n'
exec {server_output}< <(exec deltaqd --data data --listen 127.0.0.1:0 --http 127.0.0.1:0 2>deltaqd.log)
server_pid=$!
trap 'kill "$server_pid" 2>/dev/null && wait "$server_pid"' EXIT
if ! read -r ready <&"$server_output"; then
  cat deltaqd.log >&2
  exit 1
fi
echo "$ready"
[[ $ready =~ grpc=([^ ]+) ]]
export DELTAQ_SERVER=${BASH_REMATCH[1]}

explain "A pipeline keeps a copy of a whole database. It needs one file."
run "sqlite3 shop.db < shop.sql"
run "deltaq pipeline init sqlite:shop.db --into sqlite:copy.db --name shop > shop.toml"
run "deltaq pipeline plan shop.toml"
run "deltaq pipeline run shop.toml --once"

explain "It follows changed rows and new columns. Without --once, it would do so all the time."
run "sqlite3 shop.db \"ALTER TABLE orders ADD carrier TEXT; UPDATE orders SET carrier = 'DHL' WHERE id = 2\""
run "deltaq pipeline run shop.toml --once"
run "sqlite3 -header -column copy.db 'SELECT * FROM orders'"

explain "Someone deletes a row of the copy. A comparison with the source finds and mends that."
run "sqlite3 copy.db 'DELETE FROM customers WHERE id = 1'"
run "deltaq pipeline verify shop.toml --repair"
run "deltaq pipeline remove shop.toml --yes"

explain "Applications can also push. Define a DataSource, and push 100,000 orders as one LUW."
awk 'BEGIN {
  print "VBELN,WERKS,ERDAT,NETWR"
  for (i = 1; i <= 100000; i++)
    printf "%d,%d,2026-03-%02d,%d.%02d\n", i, 1000 * (i % 3 + 1), i % 28 + 1, i * 37 % 900 + 10, i % 100
}' >orders.csv
run "cat orders.toml"
run "deltaq source apply orders.toml"
run "deltaq push orders orders.csv"

explain "Two consumers subscribe. The first request of each is an init."
run "deltaq subscribe feed orders"
run "deltaq pull feed --ack > init.csv && head -n 4 init.csv"
run "deltaq subscribe dwh orders"
run "deltaq load dwh --into sqlite:warehouse.db --as cube"

explain "One order changes (X, then the after image), one is deleted (R), one is new (N)."
cat >changes.csv <<'END'
RECORDMODE,VBELN,WERKS,ERDAT,NETWR
X,1,2000,2026-03-02,-47.01
,1,2000,2026-03-02,70.00
R,2,3000,2026-03-03,-84.02
N,100001,1000,2026-03-29,19.90
END
run "deltaq push orders changes.csv --id changes-1"

explain "A named LUW is stored once, however often it is sent."
run "deltaq push orders changes.csv --id changes-1"

explain "The feed's load of this delta fails: its disk is full. Nothing is lost."
if run "deltaq pull feed --ack > /dev/full"; then
  exit 1
fi
run "deltaq status"

explain "The next pull repeats that request, record for record."
run "deltaq pull feed --ack"
run "deltaq requests feed"

explain "The warehouse has its own pointer. It loads the delta, and is compared with the source."
run "deltaq load dwh --into sqlite:warehouse.db --as cube"
run "deltaq verify dwh --into sqlite:warehouse.db --as cube"
run "deltaq status"

explain "Done. The warehouse is $folder/warehouse.db. Next: docs/tutorial.md"

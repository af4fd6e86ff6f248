# shellcheck shell=bash
# ./dev demo --serve: a server with busy producers, a prompt consumer, a slow one and a broken one,
# to look at in the monitor. It runs until Ctrl-C, and leaves nothing behind.

folder=$(mktemp -d)
cd "$folder" || exit

stop_all() {
  local jobs
  mapfile -t jobs < <(jobs -p)
  kill "${jobs[@]}" 2>/dev/null || true
  wait
  rm -rf "$folder"
}
trap stop_all EXIT
trap 'exit 0' INT TERM

quietly() {
  "$@" >output 2>&1 && return
  # Bash can miss a Ctrl-C that comes just as a command ends. The server has then stopped cleanly.
  if ! deltaq status >/dev/null 2>&1 && wait "$server_pid"; then
    exit 0
  fi
  cat output >&2
  return 1
}

define_sources() {
  cat >sales_items.toml <<'TOML'
name = "sales_items"
description = "Sales order items"
process = "AIMD"
keep_state = true
fields = [
  { name = "VBELN", type = "numc(10)", key = true, description = "Sales document" },
  { name = "WERKS", type = "text(4)", selection = true, description = "Plant" },
  { name = "MATNR", type = "text(18)", description = "Material" },
  { name = "STATUS", type = "text(10)" },
  { name = "NETWR", type = "decimal(15,2)", key_figure = true, description = "Net value" },
]
TOML
  cat >stock_movements.toml <<'TOML'
name = "stock_movements"
description = "Goods receipts and issues"
process = "ADDD"
fields = [
  { name = "MATNR", type = "text(18)", key = true, description = "Material" },
  { name = "MENGE", type = "int", key_figure = true, description = "Quantity" },
]
TOML
  cat >exchange_rates.toml <<'TOML'
name = "exchange_rates"
description = "From files in an inbox"
process = "FIL0"
keep_state = true
fields = [
  { name = "WAERS", type = "text(3)", key = true, description = "Currency" },
  { name = "RATE", type = "decimal(9,5)" },
]
TOML
  printf '%s\n' 'source = "exchange_rates"' 'from = "file:inbox/*.csv"' >rates_job.toml
  mkdir inbox
  for source in sales_items stock_movements exchange_rates; do
    quietly deltaq source apply "$source.toml"
  done
}

materials=(PUMP-100 VALVE-20 MOTOR-7 SEAL-KIT GEAR-42)
stages=(open delivered billed)
next_order=100

# post_sales COUNT: new orders, and changes to recent ones.
post_sales() {
  local i order
  echo VBELN,WERKS,MATNR,STATUS,NETWR >sales.csv
  for ((i = 0; i < $1; ++i)); do
    order=$((i % 3 == 2 ? next_order - 1 - RANDOM % 10 : next_order++))
    echo "$order,$((order % 3 + 1))000,${materials[order % 5]},${stages[RANDOM % 3]},$((RANDOM % 900 + 20)).$((RANDOM % 10))0"
  done >>sales.csv
  quietly deltaq push sales_items sales.csv
}

# post_stock COUNT
post_stock() {
  local i
  echo MATNR,MENGE >stock.csv
  for ((i = 0; i < $1; ++i)); do
    echo "${materials[RANDOM % 5]},$((RANDOM % 41 - 18))"
  done >>stock.csv
  quietly deltaq push stock_movements stock.csv
}

# extract_rates NUMBER
extract_rates() {
  printf 'WAERS,RATE\nUSD,1.08%03d\nGBP,0.85%03d\n' $((RANDOM % 1000)) $((RANDOM % 1000)) >rates.csv
  touch -d '1 minute ago' rates.csv
  mv rates.csv "inbox/rates-$1.csv"
  quietly deltaq extract rates_job.toml
}

load_cube() {
  quietly deltaq load stock_cube --into sqlite:cube.db --as cube
}

mkfifo ready
deltaqd --data data --listen 127.0.0.1:0 --http 127.0.0.1:0 --log-level error >ready &
server_pid=$!
read -r _ _ grpc http <ready
export DELTAQ_SERVER=${grpc#grpc=}

define_sources
quietly deltaq subscribe warehouse sales_items exchange_rates
quietly deltaq subscribe stock_cube stock_movements
quietly deltaq subscribe plant_1000 sales_items --where WERKS=1000
quietly deltaq pull plant_1000 --ack
load_cube
post_sales 30
quietly deltaq pull plant_1000
quietly deltaq fail plant_1000 --message 'could not extend file "base/16384/2619": No space left on device'
deltaq load warehouse --into sqlite:warehouse.db --as dso --follow 2>warehouse.log &

cat <<TEXT
The monitor:  http://${http#http=}/
The CLI:      ${bin:?}/deltaq --server $DELTAQ_SERVER status
Ctrl-C stops the demo.
TEXT

for ((tick = 0; ; ++tick)); do
  post_sales $((10 + RANDOM % 30))
  post_stock $((100 + RANDOM % 300))
  ((tick % 30)) || extract_rates "$tick"
  ((tick % 15)) || load_cube
  sleep 1
done

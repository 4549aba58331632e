#!/usr/bin/env bash
# Runs the training example as a user would: train.sh PROGRAM. Exits with 77 without the data set.
set -euo pipefail
train=$1
data=${REEL_FASHION_MNIST:-/usr/share/datasets/fashion-mnist}
[[ -f $data/t10k-images-idx3-ubyte.gz ]] || exit 77
# shellcheck source=tests/examples/common.sh
source "$(dirname "$0")/common.sh"

"$train" --data "$data" --threads 1 --csv loss.csv --svg loss.svg > one
"$train" --data "$data" --threads 2 > two
accuracy() { tail -n 1 | sed -n 's/^test accuracy: 0\.\([0-9]\{4\}\)$/\1/p'; } # In 1 / 10000.
full=$(accuracy < one)
half=$("$train" --data "$data" --precision bf16 | accuracy)
((full >= 8700 && half >= full - 50 && half <= full + 50))
(($("$train" --data "$data" --model cnn --epochs 1 | accuracy) >= 8600))
# The whole run takes a minute or two, which CI does not have.
[[ -n ${CI:-} ]] || (($("$train" --data "$data" --model cnn | accuracy) >= 9000))
[[ $(grep fingerprint one) == "$(grep fingerprint two)" ]]
[[ $(head -n 1 loss.csv) == step,epoch,loss && $(tail -n 1 loss.csv) == 4690,5,0.* ]]
grep -q '<polyline .* points="[0-9]' loss.svg

# Killed twice, each time soon after it has saved anew.
for _ in 1 2; do
  touch started
  "$train" --data "$data" --checkpoint run --save-every 700 > /dev/null &
  until [[ run -nt started ]]; do kill -0 $!; sleep 0.01; done 2> /dev/null
  kill -KILL $!
  wait $! || true
done
"$train" --data "$data" --checkpoint run --csv resumed.csv > resumed
awk '/^resuming after step/ { ok = $4 > 700 && $4 < 4690 } END { exit !ok }' resumed
[[ $(tail -n 2 resumed) == "$(tail -n 2 one)" ]]
cmp loss.csv resumed.csv
[[ $("$train" --data "$data" --checkpoint run | tail -n 2) == "$(tail -n 2 one)" ]]
fails_with 'not a safetensors file' --data "$data" --checkpoint loss.csv
cmp loss.csv resumed.csv

"$train" --data "$data" --epochs 1 --seed 1 > one
"$train" --data "$data" --epochs 1 --seed 2 > two
[[ $(grep fingerprint one) != "$(grep fingerprint two)" ]]

"$train" --help | grep -- --epochs
fails_with 'not a whole number' --seed -1
fails_with 'not a whole number' --epochs 0
refuses_bad_devices --data "$data"
fails_with "cannot write 'missing/loss.csv'" --data "$data" --csv missing/loss.csv
fails_with "'missing' is not a folder" --data missing --csv unwritten.csv
[[ ! -e unwritten.csv ]]
cp run kept
fails_with "csv would write over './run'.*checkpoint" --data "$data" --checkpoint run --csv ./run
cmp run kept
ln -s unwritten.csv link
fails_with 'svg would write over' --data "$data" --csv unwritten.csv --svg link
[[ ! -e unwritten.csv ]]

mkdir broken
ln -s "$data"/*.gz broken
head -c 100000 "$data/t10k-images-idx3-ubyte.gz" > broken/t10k-images-idx3-ubyte
fails_with 't10k-images-idx3-ubyte. is cut off' --data broken
rm broken/t10k-images-idx3-ubyte
gzip -dc "$data/t10k-labels-idx1-ubyte.gz" > labels
{ head -c 10007 labels; printf '\052'; } > broken/t10k-labels-idx1-ubyte
fails_with 'file of --data' --data broken --csv broken/t10k-labels-idx1-ubyte
fails_with 'test image 9999 has label 42' --data broken

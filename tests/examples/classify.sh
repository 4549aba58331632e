#!/usr/bin/env bash
# Runs the classifier as a user would, on what tools/golden/classify.py wrote:
# classify.sh PROGRAM alone, or classify.sh PROGRAM ranks.
set -euo pipefail
classify=$1
golden=$(realpath "$(dirname "$0")/../golden/classify")
# shellcheck source=tests/examples/common.sh
source "$(dirname "$0")/common.sh"

cp -r "$golden/images" "$golden/model" .
flags=(--images images --model model --size 40 --batch 4 --lr 0.003)
result() { "$classify" "${flags[@]}" --threads 1 "$@" | sed 's/ *[0-9.]* images\/s//'; }
loss() { awk "/^held-out $1:/ { print \$4 }"; }
learnt() { awk '/^held-out after:/ { ok = $4 < 0.2 && $6 == 1 } END { exit !ok }'; }

if [[ $2 == ranks ]]; then
  result --epochs 10 > one
  for mode in data sharded; do
    result --epochs 10 --ranks 2 --parallel $mode --save $mode > two
    learnt < two
    [[ $(loss before < two) == "$(loss before < one)" && -s $mode/model.safetensors ]]
    awk -v a="$(loss after < one)" -v b="$(loss after < two)" 'BEGIN { exit (a - b) ^ 2 > 1e-6 }'
  done
  exit
fi

# With its own head, the model scores as it does in torchvision, and so does one that was saved.
result --epochs 10 --save tuned --csv loss.csv --svg loss.svg > first
grep '^2 classes; 8 training and 2 held-out images' first
grep -x "$(loss before < first)" "$golden/losses.txt"
learnt < first
(($(wc -l < loss.csv) == 21))
grep -q '<polyline' loss.svg
flags[3]=tuned
[[ $(result --epochs 1 | loss before) == "$(loss after < first)" ]]
flags[3]=model

# Other classes get a new head. Their names stay text, and stray files are passed over.
mv images/red 'images/<b>"red" & é'
touch images/.DS_Store images/blue/{._0.png,Thumbs.db,notes.txt,other.webp}
mv images/blue/0.png images/blue/0.PNG
result --epochs 10 --precision bf16 --save renamed > second
[[ $(loss before < second) == 0.6931 ]]
learnt < second
grep 'passed over.*: 2, ' second
grep -F '>&#60;b&#62;"red" &#38; é<' confusion.svg
(($(grep -c 'fill="#1f6feb" opacity="1.00"' confusion.svg) == 2))
grep -F '"<b>\"red\" & é"' renamed/config.json

# Killed soon after its first save, which is inside an epoch.
"$classify" "${flags[@]}" --epochs 12 --threads 2 --checkpoint whole > /dev/null
"$classify" "${flags[@]}" --epochs 12 --threads 1 --checkpoint parts --save-every 1 > /dev/null &
until [[ -f parts ]]; do kill -0 $!; done 2> /dev/null
kill -KILL $! || true
wait $! || true
result --epochs 12 --checkpoint parts | grep '^resuming after step '
cmp whole parts

# Copies of a picture are not on both sides.
for file in images/blue/[1-4].png images/blue/0.PNG; do cp "$file" "$file.copy.png"; done
result --epochs 1 | grep '12 training and 3 held-out'
rm images/blue/*.copy.png

cp images/blue/1.png kept.png
cp "$golden/images/red/0.png" images/blue/1.png
fails_with "'whole' is of a run with images" "${flags[@]}" --epochs 12 --checkpoint whole
head -c 60 kept.png > images/blue/1.png
: > images/blue/2.png
fails_with '2 of the 10 images cannot be read' "${flags[@]}"
grep "1.png' is cut off" error
grep "2.png' is empty" error
rm images/blue/[1-4].png
fails_with "'blue' has one picture" "${flags[@]}"
mkdir split
cp -r "$golden/images" split/train
fails_with "only the folder 'train'" --images split --model model
cp -r "$golden/images" split/val
fails_with 'give its train folder' --images split --model model
fails_with 'would write over' --images split/train --model model --save model
fails_with 'not a ResNet' --images split/train --model whole
if [[ $OSTYPE != darwin* ]]; then # Its file system refuses such a name.
  mv split/val split/$'\xE9'
  fails_with 'not UTF-8' --images split --model model
fi
refuses_bad_devices "${flags[@]}"

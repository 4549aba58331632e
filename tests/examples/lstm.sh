#!/usr/bin/env bash
# Runs the character LSTM as a user would: lstm.sh PROGRAM.
set -euo pipefail
# shellcheck source=tests/examples/common.sh
source "$(dirname "$0")/common.sh"

# Which colour comes next depends on the first letter of the sentence.
for _ in {1..100}; do printf 'a box is red. my box is blue. '; done > text
"$program" --text text --steps 400 --hidden 64 --prompt 'my box' --generate 23 --threads 1 > one
[[ $(tail -n 1 one) == 'my box is blue. a box is red.' ]]

# Without knowing the byte before, no guess at this text can cost less than 2.4 nats a byte.
for _ in {1..7}; do cat text; done > longer
briefly=(--text longer --steps 30 --hidden 32 --generate 1 --threads 1)
held_out_loss() { "$program" "${briefly[@]}" "$@" | sed -n 's|^step 30/30 .* held out ||p'; }
for optimizer in adam adamw adam8bit adam-bf16 muon soap adafactor schedule-free momentum; do
  loss=$(held_out_loss --optimizer "$optimizer" --save "$optimizer.safetensors")
  [[ $loss == [01].* ]]
done
[[ $(held_out_loss --lr 1e-9) == 5.* ]] # It stays near ln 256.
size_of() { wc -c < "$1.safetensors"; }
(($(size_of adam8bit) < $(size_of adam) * 2 / 3 && $(size_of adam-bf16) < $(size_of adam)))
fails_with 'lion not in' --optimizer lion
fails_with 'must be positive' --lr 0
fails_with 'would write over' --text text --save text

"$program" --help | grep -- --temperature
printf 'short\r\n' > short
fails_with 'the text has 6 tokens' --text short
fails_with 'must be positive' --temperature nan
refuses_bad_devices --text text

#!/usr/bin/env bash
# Runs the finetune example on tiny models: finetune.sh PROGRAM alone|ranks. What it expects of them
# is from transformers, through tools/golden/finetune.py.
set -euo pipefail
golden=$(cd "$(dirname "$0")/../golden/finetune" && pwd)
# shellcheck source=tests/examples/common.sh
source "$(dirname "$0")/common.sh"

cp -r "$golden"/* .
families=(llama mistral qwen2 qwen3)
for family in "${families[@]}"; do cp tokenizer.json "$family"; done
usual=(--text text.txt --length 8 --threads 1)
tune() { "$program" "${usual[@]}" "$@"; }
write() { "$program" --prompt 'the tape' --generate 20 --temperature 1e-6 "$@"; }
loss() { sed -n "s/^held-out loss $1: //p" "$2"; }
losses() { sed '1d; s/.*,//' "$1"; }
# Whether two files have as many numbers, at least one, and each pair is within the third argument.
are_near() {
  paste "$1" "$2" | awk -v most="$3" '
    NF != 2 || !/^[0-9.\t]+$/ || ($1 - $2) ^ 2 > most ^ 2 { bad = 1 } END { exit bad || !NR }'
}
full=(--method full --batch 28 --steps 10 --lr 0.003 --csv curve)
lora=(--batch 2 --lr 0.01)

if [[ $2 == ranks ]]; then
  tune --model llama "${full[@]}" --ranks 2 --parallel sharded
  are_near <(losses curve) llama/losses.txt 1e-4
  for ranks in 1 2; do
    tune --model llama "${lora[@]}" --steps 10 --ranks "$ranks" --save "$ranks" --checkpoint "run$ranks" > "log$ranks"
  done
  are_near <(loss before log2) llama/held_out.txt 1e-4
  are_near <(loss after log2) <(loss after log1) 1e-3
  tune --model llama "${lora[@]}" --steps 10 --save alone --checkpoint run2 | grep 'resuming after step 10'
  diff -r 2 alone
  fails_with 'multiple of the 2 ranks' "${usual[@]}" --model llama --batch 3 --ranks 2
  exit
fi

for family in "${families[@]}"; do
  write --model "$family" | cmp - "$family/written.txt"
  tune --model "$family" "${full[@]}" --save full | grep 'no batch is held out'
  are_near <(losses curve) "$family/losses.txt" 1e-4
  tune --model "$family" "${lora[@]}" --steps 100 --save "$family.tuned" > log
  are_near <(loss before log) "$family/held_out.txt" 1e-4
  awk -v before="$(loss before log)" -v after="$(loss after log)" 'BEGIN { exit !(after < before - 1) }'
  tune --model "$family.tuned/model" "${lora[@]}" --steps 1 --save again > again.log
  are_near <(loss before again.log) <(loss after log) 0
done
grep -aq '"base_model.model.model.layers.1.mlp.up_proj.lora_B.weight"' llama.tuned/adapter/adapter_model.safetensors
grep -q '"lora_alpha": 16' llama.tuned/adapter/adapter_config.json
grep -q '<polyline' llama.tuned/loss.svg

# In bf16 it learns along nearly the same curve.
tune --model llama "${full[@]}" --precision bf16 --save bf16
are_near <(losses curve) llama/losses.txt 0.1
if are_near <(losses curve) llama/losses.txt 1e-4; then exit 1; fi
for precision in f32 bf16; do
  tune --model llama "${lora[@]}" --steps 10 --precision "$precision" --save "$precision" > "$precision.log"
done
are_near <(loss after bf16.log) <(loss after f32.log) 0.1
# The base that it merges into is not rounded.
tune --model qwen3.tuned/model --batch 2 --steps 1 --lr 1e-12 --precision bf16 --save again > again.log
are_near <(loss after again.log) <(loss after log) 0
# A full run leaves no adapter of an earlier one.
tune --model llama "${full[@]}" --save again
[[ ! -e again/adapter/adapter_model.safetensors ]]
grep -q '"dtype": "float32"' bf16/model/config.json
if grep -aq '"BF16"' bf16/model/model.safetensors; then exit 1; fi
tune --model bf16/model --batch 2 --steps 1 --save again > again.log
are_near <(loss before again.log) <(loss after bf16.log) 0
write --model bf16/model --precision bf16 | grep '^the tape.'

# A run that is killed, and then resumed, saves the same bytes.
long=("${usual[@]}" "${lora[@]}" --model llama --steps 600)
"$program" "${long[@]}" --save whole | tail -n +13 > whole.log
"$program" "${long[@]}" --save parts --checkpoint run --save-every 50 > /dev/null &
until [[ -f run ]]; do kill -0 $!; sleep 0.01; done 2> /dev/null
kill -KILL $!
wait $! || true
"$program" "${long[@]}" --save parts --checkpoint run --save-every 600 > resumed
awk '/^resuming after step/ { ok = $4 < 600 } END { exit !ok }' resumed
diff -r whole parts
sed -n '/^saved/,$p' resumed | sed s/parts/whole/ | cmp - whole.log

short=("${usual[@]}" --batch 2 --steps 1 --save short)
fails_with "'run' is from a run with .*--seed 0" "${short[@]}" --model llama --checkpoint run --seed 1
fails_with 'embed_tokens' "${short[@]}" --model llama.tuned/model --checkpoint run --method full
fails_with 'proj.weight' "${short[@]}" --model llama.tuned/model --checkpoint run

# Neither its inputs nor earlier results are lost.
cp -r whole earlier
fails_with 'would write over' "${usual[@]}" --model whole/model --save whole
fails_with 'would write over' "${short[@]}" --model whole/model --csv whole/model/config.json
fails_with 'would write over' "${short[@]}" --model llama --checkpoint text.txt
(trap '' XFSZ && ulimit -f 8 && set +x && fails_with 'cannot write' "${usual[@]}" --model qwen2 --steps 1 --save whole)
diff -r earlier whole
tune --model llama --steps 1
fails_with "'finetuned' holds an earlier result" "${usual[@]}" --model llama

with_config() { rm -rf edited && cp -r llama edited && sed -i "$1" edited/config.json; }
# As older versions of transformers, and Windows, would save it.
with_config 's/"rope_parameters": {/"rope_theta": 50, "rope_scaling": {/; /^    "rope_theta"/d; s/$/\r/; 1s/^/\xef\xbb\xbf/'
write --model edited | cmp - llama/written.txt
refuses_config() { with_config "$1" && fails_with "$2" --model edited --prompt the; }
refuses_config 's/"llama",/"gemma",/' 'model_type to "gemma"'
refuses_config 's/"llama",/"mistral", "sliding_window": 16,/' 'sliding_window to 16'
refuses_config 's/silu/gelu/' 'hidden_act to "gelu"'
refuses_config 's/llama3/yarn/' 'rope_parameters.rope_type to "yarn"'
refuses_config '1s/$/"quantization_config": {},/' quantization_config
refuses_config '1s/$/"partial_rotary_factor": 0.5,/' 'partial_rotary_factor to 0.5'
refuses_config '/hidden_size/d' 'lacks hidden_size'
refuses_config 's/"vocab_size": 40/"vocab_size": 39/' 'has 40 tokens'
refuses_config 's/"num_hidden_layers": 2/"num_hidden_layers": 3/' 'layers.2'

fails_with 'at most 64' --model llama --text text.txt
fails_with 'a batch of 99 windows' "${usual[@]}" --model llama --batch 99
fails_with 'give --text' --model llama
fails_with 'missing/config.json' --model missing --prompt the
refuses_bad_devices --model llama --prompt the

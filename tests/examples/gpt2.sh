#!/usr/bin/env bash
# Runs the GPT-2 example on a tiny model: gpt2.sh PROGRAM CHECKER.
set -euo pipefail
model=$(cd "$(dirname "$0")/../golden/gpt2" && pwd)
# shellcheck source=tests/examples/common.sh
source "$(dirname "$0")/common.sh"

"$2" "$model" "$model/recorded.safetensors" checked

# The files as Windows saves them.
mkdir crlf
cp "$model"/* crlf
for name in merges.txt config.json; do
  { printf '\xef\xbb\xbf'; sed 's/$/\r/' "$model/$name"; printf '\r\n'; } > "crlf/$name"
done
"$2" crlf "$model/recorded.safetensors" checked

for _ in {1..50}; do printf 'the tape and the text, '; done > text
"$program" --model "$model" --text text --length 16 --steps 300 --lr 0.01 --save tuned > log
grep -q '^step 300/300  loss 0\.' log
"$program" --model tuned --prompt 'the tape and' --temperature 0.1 > written
grep -q '^the tape and the text, the tape and the text,' written

"$program" --help | grep -- --save
fails_with 'at most 16' --model "$model" --text text
printf 'caf\xe9 au lait' > latin
fails_with 'not UTF-8 after "caf"' --model "$model" --text latin --length 2
cp -r "$model" wrong_id
for id in 0 1e30 84.5; do
  sed -E "s/(\"t\": ?)[0-9]+/\\1$id/" "$model/vocab.json" > wrong_id/vocab.json
  fails_with 'each must have its own' --model wrong_id
done
head -n 20 "$model/merges.txt" > crlf/merges.txt
fails_with 'cut off' --model crlf
sed -i 's/gelu_new/relu/' tuned/config.json
fails_with 'activation_function to "relu"' --model tuned
fails_with 'missing/vocab.json' --model missing
refuses_bad_devices --model "$model"
program=$2 refuses_bad_devices "$model" "$model/recorded.safetensors" checked

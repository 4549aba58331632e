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
for name in tokenizer.json merges.txt config.json; do
  { printf '\xef\xbb\xbf'; sed 's/$/\r/' "$model/$name"; printf '\r\n'; } > "crlf/$name"
done
sed -i 's/"n_layer": 2/&.0/' crlf/config.json
"$2" crlf "$model/recorded.safetensors" checked

# A folder with only vocab.json and merges.txt, and the one that is saved from it.
cp -r crlf two_files
rm two_files/tokenizer.json
"$2" two_files "$model/recorded.safetensors" joined
cp "$model/model.safetensors" joined
"$2" joined "$model/recorded.safetensors" checked
echo 'no such' >> two_files/merges.txt
fails_with "merges.txt of 'two_files'.*no such" --model two_files
head -n 20 "$model/merges.txt" > two_files/merges.txt
fails_with 'cut off' --model two_files

for _ in {1..50}; do printf 'the tape and the text, '; done > text
"$program" --model "$model" --text text --length 16 --steps 300 --lr 0.01 --save tuned > log
grep -q '^step 300/300  loss 0\.' log
"$program" --model tuned --prompt 'the tape and' --temperature 0.1 > written
grep -q '^the tape and the text, the tape and the text,' written

# In bf16 it learns along the same curve, with losses that differ by less than 1%, but do differ.
for precision in f32 bf16; do
  "$program" --model "$model" --text text --length 16 --steps 30 --lr 0.003 --generate 0 \
    --precision "$precision" --save "$precision" | awk '/^step/ { print $4 }' > "$precision.losses"
done
paste f32.losses bf16.losses | awk '$2 < 0.99 * $1 || $2 > 1.01 * $1 { exit 1 } END { if (NR != 10) exit 1 }'
if cmp -s f32/model.safetensors bf16/model.safetensors; then exit 1; fi

# A save that runs out of room leaves the earlier model whole.
cp -r tuned earlier
(trap '' XFSZ && ulimit -f 1 && set +x && fails_with 'cannot write' --model "$model" --text text --length 16 --steps 1 --save tuned)
diff -r earlier tuned

"$program" --help | grep -- --save
fails_with 'at most 16' --model "$model" --text text
printf 'caf\xe9 au lait' > latin
fails_with 'not UTF-8 after "caf"' --model "$model" --text latin --length 2

# What a download can leave in place of each file.
wrong='wrong modèle'
with_file() { rm -rf "$wrong" && cp -r "$model" "$wrong" && cat > "$wrong/$1"; }
for name in config.json tokenizer.json model.safetensors; do
  with_file "$name" <<< 'version https://git-lfs.github.com/spec/v1'
  fails_with "$name.*Git LFS pointer" --model "$wrong"
  with_file "$name" <<< '<!DOCTYPE html>'
  fails_with "$name.*\(web page\|<!DOCTYPE html>\)" --model "$wrong"
  with_file "$name" < /dev/null
  fails_with "$name' is empty" --model "$wrong"
done
mv "$wrong/model.safetensors" "$wrong/pytorch_model.bin"
fails_with 'pytorch_model.bin is a PyTorch pickle' --model "$wrong"
for value in null '"0.1"'; do
  sed "s/\"attn_pdrop\": 0.1/\"attn_pdrop\": $value/" "$model/config.json" | with_file config.json
  fails_with "attn_pdrop to $value; it must be a number" --model "$wrong"
done

head -c 2000 "$model/tokenizer.json" > crlf/tokenizer.json
fails_with 'cut off' --model crlf
rm crlf/{tokenizer,vocab}.json
fails_with "'crlf' has no tokenizer.json" --model crlf
sed -i 's/gelu_new/relu/' tuned/config.json
fails_with 'activation_function to "relu"' --model tuned
fails_with "'missing' cannot be opened" --model missing
refuses_bad_devices --model "$model"
program=$2 refuses_bad_devices "$model" "$model/recorded.safetensors" checked

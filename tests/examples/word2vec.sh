#!/usr/bin/env bash
# Runs the word2vec example as a user would: word2vec.sh PROGRAM. Exits with 77 without dict-gcide.
set -euo pipefail
word2vec=$1
# shellcheck source=tests/examples/common.sh
source "$(dirname "$0")/common.sh"

result() { "$word2vec" "$@" | sed 's/ *[0-9]* words\/s//'; }

# Two words that stand between the same words are each other's nearest.
for _ in {1..100}; do
  printf 'a b c d e %s f g h i j\n' Été winter
  printf 'k l m n o %s p q r s t\n' red $'\342\200\234blue\342\200\235' # In curly quotes.
done > plain
{ printf '\357\273\277'; sed 's/$/\r\n\r/' plain; } | gzip > saved
result --text plain --epochs 30 --threads 1 ÉTÉ red > one
result --text saved --epochs 30 --threads 2 ÉTÉ red > two
cmp one two
grep '^été: winter ' one
grep '^red: blue ' one

# Marks, joiners and soft hyphens do not end a word, and an emoji's selector is none.
for word in $'nai\314\210ve' हिन्दी কন্যা น้ำ $'か\343\202\231く' $'می\342\200\214خواهم' $'co\302\255op'; do
  printf '%s \342\235\244\357\270\217 idea' "$word" > 'deux mots écrits'
  "$word2vec" --text 'deux mots écrits' --min-count 1 --epochs 1 "$word" > output
  grep '^2 words' output
done

"$word2vec" --help | grep -- --min-count
fails_with "'green' is not a word" --text plain green
fails_with 'lower --min-count' --text plain --min-count 1000
fails_with 'not a whole number' --width 0
refuses_bad_devices --text plain
fails_with "'missing' cannot be opened" --text missing

[[ -f /usr/share/dictd/gcide.dict.dz ]] || exit 77
"$word2vec" --epochs 1 king three red > real
grep -E '^epoch 1 .* [0-9]+ words/s$' real
grep -E '^king:.* (queen|prince)\b' real
grep -E '^three:.* four\b' real
grep -E '^red:.* (yellow|blue)\b' real

#!/usr/bin/env bash
# Runs the recommender as a user would: recommend.sh PROGRAM alone MOVIELENS, which exits with 77
# without that file, or recommend.sh PROGRAM ranks.
set -euo pipefail
recommend=$1
# shellcheck source=tests/examples/common.sh
source "$(dirname "$0")/common.sh"

result() { "$recommend" --threads 1 "$@" | sed 's/ *[0-9]* samples\/s//'; }
# Checks a condition on the last line's two AUCs.
scores() {
  tail -n 1 | awk "/^held-out AUC: / { model = \$3 + 0; baseline = \$NF; ok = $1 } END { exit !ok }"
}

# Generated ratings. In `tastes` a user likes the items of the same parity, which no bias can
# tell. In `noise` a coin decides, so a good score would mean that labels leak.
generate() {
  awk -v is_noise="$1" 'BEGIN {
    print "user,item,rating,timestamp,genres"
    for (user = 1; user <= 100; user++) for (item = 1; item <= 100; item++) {
      state = (state * 48271 + 11) % 2147483647
      likes = is_noise ? state > 2 ^ 30 : (user + item) % 2
      print "u" user "," item "," (likes ? 4.5 : 2) "," state % 1000 ",g" item % 3 "|h" item % 5
    }
  }'
}
generate 0 > tastes
generate 1 > noise
learnt='model > 0.99 && baseline < 0.55'

if [[ $2 == ranks ]]; then
  flags=(--ratings tastes --tables bf16)
  result "${flags[@]}" --ranks 2 --epochs 3 --checkpoint whole
  result "${flags[@]}" --ranks 2 --epochs 1 --checkpoint parts
  result "${flags[@]}" --ranks 2 --epochs 3 --checkpoint parts > resumed
  grep '^resuming after step 36 ' resumed
  cmp whole parts
  result "${flags[@]}" --ranks 2 --epochs 20 --checkpoint whole > two
  scores "$learnt" < two
  [[ $(result "${flags[@]}" --epochs 20 --checkpoint whole | tail -n 1) == "$(tail -n 1 two)" ]]
  result --ratings tastes --epochs 20 --ranks 2 --parallel servers | scores "$learnt"
  exit
fi

result --ratings noise | scores 'model > 0.45 && model < 0.55'
for tables in f32 bf16; do
  flags=(--ratings tastes --tables "$tables" --epochs 30)
  "$recommend" "${flags[@]}" --threads 2 --checkpoint "whole-$tables" > output
  scores "$learnt" < output
  grep -E '^epoch 30/30  [0-9]+ samples/s  AUC ' output

  # Killed soon after its first save, which is inside an epoch.
  "$recommend" "${flags[@]}" --threads 1 --checkpoint "parts-$tables" --save-every 7 > /dev/null &
  until [[ -f parts-$tables ]]; do kill -0 $!; sleep 0.01; done 2> /dev/null
  kill -KILL $!
  wait $! || true
  result "${flags[@]}" --checkpoint "parts-$tables" > resumed
  awk '/^resuming after step/ { ok = $4 < $6 } END { exit !ok }' resumed
  cmp "whole-$tables" "parts-$tables"
done
(($(wc -c < whole-bf16) < $(wc -c < whole-f32)))

# As a spreadsheet may save it.
{
  printf '\357\273\277Our ratings;;\r\n\r\nTitle;User ID;movie_id;Rating;Timestamp;Genres\r\n'
  sed '1d; s/,/; /g; s/\./,/; s/^\(u[0-9]*\)/"a ""b"";\nc";"\1"/; s/$/;\r/' tastes
  printf ';;;;;\r\n'
} | gzip > saved
result --ratings tastes > plain
grep -x '10000 ratings by 100 users of 100 items in 8 genres; 5000 are at least 4' plain
result --ratings saved | cmp - plain
cut -d, -f1-3 tastes | sed 's/4\.5$/1/; s/,2$/,0/' > clicks
result --ratings clicks --liked 1 --epochs 20 | scores "$learnt"

refuses_row() {
  { head -n 3 tastes && echo "$2"; } > bad
  fails_with "$1" --ratings bad
}
refuses_row 'line 4.*missing value' u1,3,nan,0,g
refuses_row 'rating 3 has an infinite rating' u1,3,inf,0,g
refuses_row '01/02/2024.*not a number' u1,3,4,01/02/2024,g
refuses_row 'rating 3 has no item' u1,,4,0,g
refuses_row 'has 6 cells on line 4' u1,3,4,5,0,g
sed '1s/rating/stars/' tastes > bad
fails_with 'no column named rating, but only user, item, stars' --ratings bad
head -n 1 tastes > bad
fails_with '0 of the 0 training ratings' --ratings bad
fails_with 'another --liked' --ratings clicks
fails_with "'missing' cannot be opened" --ratings missing
fails_with 'would write over' --ratings tastes --checkpoint tastes
fails_with 'model.user' --ratings tastes --checkpoint whole-f32 --width 8
fails_with 'f16 not in' --ratings tastes --tables f16
fails_with 'not a whole number' --ratings tastes --width 0
refuses_bad_devices --ratings tastes

[[ -f $3 ]] || exit 77
result --ratings "$3" > real
grep '^100004 ratings by 671 users of 9066 items' real
scores 'baseline > 0.79 && model > baseline + 0.015' < real

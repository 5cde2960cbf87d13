# Adds the licences of the libraries that were compiled in, then finishes the wheel that is laid out in $1.
info=$(echo "$1"/*.dist-info)
(
  cd /state/inputs
  shopt -s nullglob
  for file in */{LICENSE,COPYING,readme2d.txt}* ruy/usr/share/doc/*/copyright; do
    [[ -d $file || $file == @(site|rules_*|bazel_*)/* ]] || install -D -m 644 "$file" "$info/licenses/${file%%/*}/${file##*/}"
  done
)
python3 /recipe/finish.py "$1" --search /opt/libs/lib

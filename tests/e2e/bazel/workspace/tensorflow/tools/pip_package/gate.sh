cut -s -d: -f1 /proc/net/dev >/state/interfaces
if [[ -e /state/hold ]]; then
  touch /state/holding
  sleep 600
fi
# What the kernel does to a compiler when memory runs out.
if [[ -e /state/jobs-that-fit ]] && ! grep -q -- "--jobs=$(</state/jobs-that-fit)$" /work/bazelrc; then
  kill -KILL $$
fi

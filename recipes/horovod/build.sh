# Compiles Horovod from its source archive, for the target, against the TensorFlow wheel in /wheels.
cd /work
tar -xzf /in/horovod-*.tar.gz --no-same-owner --one-top-level=source --strip-components=1
python /recipe/unpack.py site /in /wheels
cd source
for patch in /recipe/patches/*.patch; do patch -p1 --batch --forward --no-backup-if-mismatch <"$patch"; done

tools=/opt/toolchain/bin/x86_64-conda-linux-gnu
export CC=$tools-gcc CXX=$tools-g++ AR=$tools-ar RANLIB=$tools-ranlib
export PYTHONPATH=/work/site PYTHONDONTWRITEBYTECODE=1 MAKEFLAGS=-j$JOBS TF_CPP_MIN_LOG_LEVEL=3
export HOROVOD_CMAKE=/work/cmake HOROVOD_BUILD_ARCH_FLAGS=$TARGET_CFLAGS
export HOROVOD_WITH_TENSORFLOW=1 HOROVOD_WITHOUT_PYTORCH=1 HOROVOD_WITHOUT_MXNET=1 HOROVOD_WITHOUT_NVTX=1
export LD_LIBRARY_PATH=/opt/toolchain/lib  # the libstdc++ that an official TensorFlow expects of the node
export LDFLAGS="-s -Wl,--as-needed"
install -m 755 /recipe/cmake.sh "$HOROVOD_CMAKE"

if [[ -d /opt/mpi ]]; then export HOROVOD_WITH_MPI=1 MPI_HOME=/opt/mpi; else export HOROVOD_WITHOUT_MPI=1; fi

if [[ -d /opt/cuda ]]; then
    nccl=/work/site/nvidia/nccl
    ln -s libnccl.so.2 $nccl/lib/libnccl.so
    export HOROVOD_GPU_OPERATIONS=NCCL HOROVOD_NCCL_HOME=$nccl HOROVOD_NCCL_LINK=SHARED
    export HOROVOD_CUDA_HOME=/opt/cuda HOROVOD_BUILD_CUDA_CC_LIST=$GPU_ARCH PATH=$PATH:/opt/cuda/bin
    export CMAKE_PREFIX_PATH=/opt/cuda/targets/x86_64-linux  # where conda-forge keeps the headers
fi

# The C++ runtime. Where TensorFlow brings its own, Horovod shares it. Otherwise both use the node's, so Horovod is
# linked to an old one and carries only the few functions that are newer. A whole static copy would not do: the two
# runtimes would free each other's locales.
runtime=$(compgen -G '/work/site/tensorflow.libs/libstdc++-*' || true)
if [[ ! $runtime ]]; then
    mkdir /work/link
    echo "GROUP(/opt/runtime/lib/libstdc++.so.6 $($CXX -print-file-name=libstdc++.a))" >/work/link/libstdc++.so
    LDFLAGS+=" -L/work/link"
fi

python setup.py --quiet bdist_wheel
python /recipe/unpack.py /work/wheel dist
cd /work/wheel
plugin=$(echo horovod/tensorflow/mpi_lib*.so)
if [[ $runtime ]]; then patchelf --replace-needed libstdc++.so.6 "${runtime##*/}" "$plugin"; fi

# Debian's MPICH has the same ABI under another name. See the patch that loads this library.
if [[ -e /opt/mpi/lib/libmpi.so.12 ]]; then
    empty=(-shared -nostdlib -s -x c /dev/null -x none)
    $CC "${empty[@]}" -Wl,-soname,libmpich.so.12 -o /work/libmpich.so.12
    $CC "${empty[@]}" -Wl,-soname,libmpi.so.12,--no-as-needed /work/libmpich.so.12 -o horovod/common/debian_mpich.so
fi

python /recipe/finish.py /work/wheel --no-bundle --beside /work/site

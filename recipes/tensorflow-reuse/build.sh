# Repacks conda-forge's TensorFlow, mounted at /opt/tensorflow, as a wheel that needs nothing from conda.
conda=/opt/tensorflow
cp -RL "$conda"/lib/python3.*/site-packages /work/wheel
cd /work/wheel

# Newer builds keep TensorFlow's main libraries in packages of their own. tf.sysconfig expects them in the wheel.
for library in libtensorflow_framework.so.2 libtensorflow_cc.so.2; do
    if [[ ! -e tensorflow/$library && -e $conda/lib/$library ]]; then cp -L "$conda/lib/$library" tensorflow/; fi
done

# The official wheel has these headers, and Horovod and custom ops need them.
for headers in absl google; do
    if [[ -d $conda/include/$headers ]]; then cp -RL "$conda/include/$headers" tensorflow/include/; fi
done

info=$(echo tensorflow*.dist-info)
mkdir -p "$info/licenses"
cp -R "$conda"/conda-meta/tensorflow-base-*.licenses "$info/licenses/tensorflow"

# NVIDIA's wheels are installed beside this one, and TensorFlow is pointed at their libraries.
python /recipe/unpack.py /work/beside /in
python /recipe/finish.py /work/wheel --search "$conda/lib" --beside /work/beside

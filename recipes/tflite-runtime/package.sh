# Lays the wheel out as upstream's build_pip_package_with_bazel.sh does.
lite=tensorflow/lite
wheel=/work/wheel
rm -rf $wheel
mkdir -p $wheel/tflite_runtime{,.dist-info}
cp -L --no-preserve=mode -t $wheel/tflite_runtime \
  $lite/python/interpreter.py $lite/python/metrics/metrics_{interface,portable}.py \
  bazel-bin/$lite/python/interpreter_wrapper/_pywrap_tensorflow_interpreter_wrapper.so
echo "__version__ = '${VERSION%+*}'" >$wheel/tflite_runtime/__init__.py
cat >$wheel/tflite_runtime.dist-info/METADATA <<END
Metadata-Version: 2.1
Name: $PACKAGE
Version: $VERSION
Summary: The TensorFlow Lite interpreter, without the rest of TensorFlow
License: Apache 2.0
Requires-Dist: numpy>=1.23.5,<2
END
source offline/finish.sh $wheel

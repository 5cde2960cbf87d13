# Up to 2.16 Bazel makes a script that makes the wheel; from 2.17 it makes the wheel itself.
made=bazel-bin/tensorflow/tools/pip_package
rm -rf /work/upstream /work/wheel
if [[ -d $made/wheel_house ]]; then
  ln -s "$PWD/$made/wheel_house" /work/upstream
else
  $made/build_pip_package /work/upstream
fi
unzip -q /work/upstream/*.whl -d /work/wheel
mkdir -p /state/inputs/nvidia
python3 /recipe/finish.py /work/wheel --beside /state/inputs/nvidia

// Runs TensorFlow's own kernels for the nodes that one of ours stands for.
#pragma once

#include "kernel.h"
#include "tensorflow/core/public/version.h"

namespace tfwheels {

// Runs a kernel outside the executor. On success, `result` is its first output.
inline tf::Status run_alone(tf::OpKernel* kernel, Context::Params* parameters,
                            absl::Span<const tf::TensorValue> inputs, Tensor* result) {
  const SmallList<tf::AllocatorAttributes> output_attributes(kernel->num_outputs());
  parameters->op_kernel = kernel;
  parameters->inputs = inputs;
  parameters->output_attr_array = output_attributes.data();
  Context context(parameters, kernel->num_outputs());
  kernel->Compute(&context);
  if (context.status().ok() && kernel->num_outputs() > 0) *result = *context.mutable_output(0);
  return context.status();
}

// The same on the device of a running kernel. An input that nothing else holds may be written over.
inline tf::Status run_within(Context* context, tf::OpKernel* kernel, SmallList<Tensor>& held,
                             Tensor* result) {
  Context::Params parameters;
  parameters.step_id = context->step_id();
  parameters.device = context->device();
  parameters.resource_manager = context->resource_manager();
  parameters.runner = context->runner();
  SmallList<tf::TensorValue> inputs;
  for (Tensor& tensor : held) inputs.emplace_back(&tensor);
  return run_alone(kernel, &parameters, inputs, result);
}

class Originals {
 public:
  Originals(Group group, int graph_version)
      : group_(std::move(group)), graph_version_(graph_version) {}

  void run(Context* context) {
    std::call_once(made_, [&] { make_kernels(context->device()); });
    OP_REQUIRES_OK(context, status_);
    if (kernels_.size() == 1) {
      kernels_.front()->Compute(context);
    } else {
      run_in_turn(context);
    }
  }

 private:
  void make_kernels(tf::DeviceBase* device) {
    tf::Allocator* allocator = device->GetAllocator({});
    for (const Member& member : group_.members) {
      kernels_.push_back(tf::CreateOpKernel(tf::DEVICE_CPU, device, allocator, member.node,
                                            graph_version_, &status_));
      if (!status_.ok()) return;
    }
  }

  void run_in_turn(Context* context) {
    std::vector<Tensor> values(group_.result_of(kernels_.size()));
    for (int input = 0; input < group_.input_count; ++input) values[input] = context->input(input);
    for (size_t member = 0; member < kernels_.size(); ++member) {
      // A kernel may write over a tensor that only it holds, so it gets the results for itself.
      SmallList<Tensor> held;
      for (int value : group_.members[member].inputs) {
        held.push_back(values[value]);
        if (value >= group_.input_count) values[value] = Tensor();
      }
      Tensor* result = &values[group_.result_of(member)];
      OP_REQUIRES_OK(context, run_within(context, kernels_[member].get(), held, result));
    }
    if (context->num_outputs() > 0) context->set_output(0, values.back());
  }

  const Group group_;
  const int graph_version_;
  std::once_flag made_;
  tf::Status status_;
  std::vector<std::unique_ptr<tf::OpKernel>> kernels_;
};

}  // namespace tfwheels

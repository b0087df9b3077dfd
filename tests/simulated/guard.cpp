// Lets torch without a GPU hold tensors that say they are on a CUDA device.
// It is loaded before torch, so that the two functions at the end replace torch's own.
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <optional>

namespace {

using c10::Device, c10::DeviceType, c10::Stream;

struct Guard : c10::impl::NoOpDeviceGuardImpl<DeviceType::CUDA> {
  static Stream only(Device device) { return Stream(Stream::DEFAULT, device); }

  c10::DeviceIndex deviceCount() const noexcept override { return 2; }
  Device getDevice() const override { return Device(DeviceType::CUDA, 0); }
  Device exchangeDevice(Device) const override { return getDevice(); }
  Stream getStream(Device device) const noexcept override { return only(device); }
  Stream getDefaultStream(Device device) const override { return only(device); }
  Stream exchangeStream(Stream stream) const noexcept override { return stream; }
  void record(void**, const Stream&, c10::DeviceIndex, c10::EventFlag) const override {}
  void block(void*, const Stream&) const override {}
};

struct Hooks : at::CUDAHooksInterface {
  void init() const override {}
  bool hasPrimaryContext(c10::DeviceIndex) const override { return false; }
};

}  // namespace

// Called once torch is loaded, as a CUDA build registers a guard of its own.
extern "C" void register_guard() { c10::impl::DeviceGuardImplRegistrar(DeviceType::CUDA, new Guard()); }

namespace at::accelerator {
std::optional<c10::DeviceType> getAccelerator(bool) { return DeviceType::CUDA; }
}  // namespace at::accelerator

namespace at::detail {
const CUDAHooksInterface& getCUDAHooks() {
  static Hooks hooks;
  return hooks;
}
}  // namespace at::detail

#include "backend.h"

#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <atomic>
#include <chrono>
#include <cstring>
#include <map>

#include "generator.h"
#include "transfers.h"

namespace hookproof::device {
namespace {

using c10::Device;
using c10::DeviceIndex;
using c10::Stream;

thread_local DeviceIndex current_device = 0;
thread_local std::array<c10::StreamId, devices> current_streams{};

/// Calls `work` with the timeline, under its lock.
template <class Work>
auto locked(const Work& work) {
  const auto lock = Timeline::instance().lock();
  return work(Timeline::instance());
}

std::size_t index_of(DeviceIndex index) {
  TORCH_CHECK(index < static_cast<DeviceIndex>(devices), "there are only ", devices,
              " virtual devices");
  return static_cast<unsigned char>(index < 0 ? current_device : index);
}

Stream stream_on(Device device, c10::StreamId id) {
  return Stream(Stream::UNSAFE, Device(type, static_cast<DeviceIndex>(index_of(device.index()))),
                id);
}

void free_block(void* data) {
  locked([&](Timeline& timeline) { timeline.free(data); });
}

struct DeviceMemory final : c10::DeviceAllocator {
  c10::DataPtr allocate(std::size_t bytes) override {
    const Device device(type, current_device);
    if (bytes == 0) return {nullptr, device};
    void* data = locked([&](Timeline& t) { return t.allocate(current_queue(device), bytes); });
    // As with CUDA's allocator, the deleter takes the data's address, which copy-on-write needs.
    return {data, data, free_block, device};
  }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
  void recordStream(const c10::DataPtr& data, Stream stream) override {
    // CUDA's allocator too ignores memory whose deleter is not its own.
    if (data.get_deleter() != free_block) return;
    locked([&](Timeline& t) { t.block_at(data.get())->recorded.set(queue_of(stream)); });
  }
  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(DeviceIndex device) override {
    const Usage usage = locked([&](Timeline& t) { return t.usage(index_of(device)); });
    c10::CachingDeviceAllocator::DeviceStats stats;
    stats.allocated_bytes[0].current = static_cast<std::int64_t>(usage.live);
    stats.allocated_bytes[0].peak = static_cast<std::int64_t>(usage.peak);
    stats.reserved_bytes = stats.allocated_bytes;
    return stats;
  }
  void resetPeakStats(DeviceIndex device) override {
    locked([&](Timeline& t) { t.usage(index_of(device)).peak = t.usage(index_of(device)).live; });
  }
  bool initialized() override { return true; }
  void emptyCache(c10::MempoolId_t /*pool*/) override {}
  void resetAccumulatedStats(DeviceIndex /*device*/) override {}
};

struct PinnedMemory final : c10::Allocator {
  using Ranges = std::map<const void*, std::vector<unsigned char>, std::greater<>>;
  static Ranges& ranges() {
    static auto* const all = new Ranges;  // Tensors may outlive static objects.
    return *all;
  }

  c10::DataPtr allocate(std::size_t bytes) override {
    std::vector<unsigned char> memory(std::max<std::size_t>(bytes, 1), poison);
    void* data = memory.data();
    locked([&](Timeline&) { ranges().emplace(data, std::move(memory)); });
    // As with CUDA's, the deleter takes a record and not the data, which rules out copy-on-write.
    const auto release = [data](void*) { locked([&](Timeline&) { ranges().erase(data); }); };
    return c10::InefficientStdFunctionContext::makeDataPtr(data, release, c10::kCPU);
  }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

struct Event {
  Clock clock{};
  std::chrono::steady_clock::time_point recorded_at;
};

Clock& clock_of(void* event) { return static_cast<Event*>(event)->clock; }

/// Implements devices, streams and events for LibTorch.
struct Guard final : c10::impl::DeviceGuardImplInterface {
  [[nodiscard]] c10::DeviceType type() const override { return device::type; }
  [[nodiscard]] DeviceIndex deviceCount() const noexcept override { return devices; }
  [[nodiscard]] Device getDevice() const override { return {type(), current_device}; }
  void setDevice(Device device) const override {
    current_device = static_cast<DeviceIndex>(index_of(device.index()));
  }
  void uncheckedSetDevice(Device device) const noexcept override {
    if (device.has_index()) current_device = device.index();
  }
  [[nodiscard]] Device exchangeDevice(Device device) const override {
    const Device before = getDevice();
    setDevice(device);
    return before;
  }

  [[nodiscard]] Stream getStream(Device device) const override {
    return stream_on(device, current_streams[index_of(device.index())]);
  }
  [[nodiscard]] Stream getDefaultStream(Device device) const override {
    return stream_on(device, 0);
  }
  [[nodiscard]] Stream getNewStream(Device device, int /*priority*/) const override {
    static std::atomic<std::size_t> made = 0;
    return stream_on(device, static_cast<c10::StreamId>(1 + made++ % (streams_per_device - 1)));
  }
  [[nodiscard]] Stream getStreamFromGlobalPool(Device device, bool /*urgent*/) const override {
    return getNewStream(device, 0);
  }
  [[nodiscard]] Stream exchangeStream(Stream stream) const override {
    return stream_on(stream.device(),
                     std::exchange(current_streams[index_of(stream.device_index())], stream.id()));
  }
  [[nodiscard]] bool queryStream(const Stream& stream) const override {
    return locked([&](Timeline& t) { return t.poll(t.mark(queue_of(stream))); });
  }
  void synchronizeStream(const Stream& stream) const override {
    locked([&](Timeline& t) { t.wait_on_host(t.mark(queue_of(stream))); });
  }
  void synchronizeDevice(DeviceIndex index) const override {
    for (std::size_t id = 0; id < streams_per_device; ++id) {
      synchronizeStream(stream_on({type(), index}, static_cast<c10::StreamId>(id)));
    }
  }
  void recordDataPtrOnStream(const c10::DataPtr& data, const Stream& stream) const override {
    DeviceMemory().recordStream(data, stream);
  }

  void record(void** event, const Stream& stream, DeviceIndex /*device*/,
              c10::EventFlag /*flag*/) const override {
    if (!*event) *event = new Event;
    *static_cast<Event*>(*event) = {locked([&](Timeline& t) { return t.mark(queue_of(stream)); }),
                                    std::chrono::steady_clock::now()};
  }
  void block(void* event, const Stream& stream) const override {
    if (event) locked([&](Timeline& t) { t.wait(queue_of(stream), clock_of(event)); });
  }
  bool queryEvent(void* event) const override {
    return !event || locked([&](Timeline& t) { return t.poll(clock_of(event)); });
  }
  void synchronizeEvent(void* event) const override {
    if (event) locked([&](Timeline& t) { t.wait_on_host(clock_of(event)); });
  }
  double elapsedTime(void* first, void* second, DeviceIndex /*device*/) const override {
    for (void* event : {first, second}) {
      for (Queue queue = 0; queue < clock_of(event).size(); ++queue) {
        const Moment recorded{queue, clock_of(event)[queue]};
        TORCH_CHECK(locked([&](Timeline& t) { return t.host_has_waited(recorded); }),
                    "Both events must be completed before calculating elapsed time.");
      }
    }
    const auto between =
        static_cast<Event*>(second)->recorded_at - static_cast<Event*>(first)->recorded_at;
    return std::chrono::duration<double, std::milli>(between).count();
  }
  void destroyEvent(void* event, DeviceIndex /*device*/) const noexcept override {
    delete static_cast<Event*>(event);
  }
};

struct Hooks final : at::PrivateUse1HooksInterface {
  [[nodiscard]] bool isBuilt() const override { return true; }
  [[nodiscard]] bool isAvailable() const override { return true; }
  [[nodiscard]] bool hasPrimaryContext(DeviceIndex /*device*/) const override { return true; }
  [[nodiscard]] DeviceIndex deviceCount() const override { return devices; }
  [[nodiscard]] DeviceIndex getCurrentDevice() const override { return current_device; }
  [[nodiscard]] const at::Generator& getDefaultGenerator(DeviceIndex /*device*/) const override {
    return default_generator();
  }
  [[nodiscard]] at::Generator getNewGenerator(DeviceIndex device) const override {
    return new_generator(static_cast<DeviceIndex>(index_of(device)));
  }
  void resizePrivateUse1Bytes(const c10::Storage& storage, std::size_t bytes) const override {
    const c10::DeviceGuard guard(storage.device());
    c10::DataPtr data = allocator()->allocate(bytes);
    if (const std::size_t kept = std::min(bytes, storage.nbytes()); kept > 0)
      std::memcpy(data.get(), storage.data(), kept);
    storage.set_data_ptr_noswap(std::move(data));
    storage.set_nbytes(bytes);
  }
  bool isPinnedPtr(const void* data) const override { return is_pinned(data); }
  [[nodiscard]] c10::Allocator* getPinnedMemoryAllocator() const override {
    static auto* const memory = new PinnedMemory;
    return memory;
  }
};

}  // namespace

Queue queue_of(const Stream& stream) {
  return index_of(stream.device_index()) * streams_per_device + static_cast<Queue>(stream.id());
}

Queue current_queue(Device device) { return queue_of(Guard().getStream(device)); }

c10::Allocator* allocator() {
  static auto* const memory = new DeviceMemory;
  return memory;
}

bool is_pinned(const void* data) {
  const auto lock = Timeline::instance().lock();
  const auto below = PinnedMemory::ranges().lower_bound(data);
  return below != PinnedMemory::ranges().end() &&
         !std::less<const void*>()(&below->second.back(), data);
}

}  // namespace hookproof::device

const char* hookproof_virtual_start(const char* name) {
  using namespace hookproof::device;
  if (at::isPrivateUse1HooksRegistered()) {
    const bool ours = dynamic_cast<const Hooks*>(&at::detail::getPrivateUse1Hooks()) != nullptr;
    return ours ? nullptr : "another PrivateUse1 backend is loaded";
  }
  c10::register_privateuse1_backend(name);
  c10::SetAllocator(type, allocator());
  static const c10::impl::DeviceGuardImplRegistrar guard(type, new Guard);
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  return nullptr;
}

const char* hookproof_virtual_hazard() {
  using hookproof::device::Timeline;
  static std::string last;
  const auto lock = Timeline::instance().lock();
  hookproof::device::check_uploads();
  last = Timeline::instance().take_hazard();
  return last.c_str();
}

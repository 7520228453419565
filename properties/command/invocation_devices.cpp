// Chooses which profiles an Invocation runs, and on which devices.
#include <algorithm>

#include "properties/command/invocation.h"
#include "properties/command/recorded.h"
#include "properties/report/describe.h"

namespace hookproof {
namespace {

/// The first build of a network may download it, and its first call may compile it.
constexpr double seconds_for_a_first_use = 300;

bool offloads(Profile profile) { return info_of(profile).offloads; }

/// Stock-hook lines run on networks that no search draws. They get an accelerator only if one of
/// them moves the model, so that they also run with a torch that is too old for the virtual device.
bool needs_accelerator(const Program& program, const Rules& rules) {
  const auto needs_it = [&](const Program& earlier) { return needs_accelerator(earlier, rules); };
  if (std::ranges::any_of(program.earlier, needs_it)) return true;
  const NetworkInfo* network = rules.network(program.network);
  if (!network || network->name.empty()) return false;
  return !network->profile.empty() || enables_toggle_that(&ToggleInfo::moves, program, *network);
}

std::vector<Profile> profiles_on_an_accelerator(Rules rules) {
  rules.accelerator = true;
  return profiles_for(rules);
}

}  // namespace

bool Invocation::choose_device(std::span<const ProgramFile> files) {
  if (options.device) return true;
  bool accelerated = std::ranges::any_of(options.profiles, offloads);
  const Rules rules = files.empty() ? Rules{} : rules_of(*library);
  std::optional<std::string> recorded;
  bool all_record_one = !files.empty();
  for (const ProgramFile& file : files) {
    const auto device = recorded_device(file, report.subject);
    if (!recorded) recorded = device;
    all_record_one = all_record_one && device;
    accelerated = accelerated || (!device && needs_accelerator(file.source.program, rules));
  }
  report.device = all_record_one && recorded ? *recorded : accelerated ? "virtual" : "cpu";
  return all_record_one || accelerated;
}

void Invocation::examine_networks(const std::vector<const Program*>& programs, bool draws,
                                  bool has_device) {
  const NetworkInfo* only = report.rules.network();
  if (only && !has_device && std::ranges::any_of(only->toggles, &ToggleInfo::moves))
    report.device = "virtual";
  Words names;
  for (const Program* program : programs) {
    for (const Program& earlier : program->earlier) names.insert(earlier.network);
    names.insert(program->network);
  }
  // Any verb but `check` may meet stored programs, which can be for a network that nothing draws.
  const bool is_asked_for = std::ranges::count(options.profiles, Family::network, family_of) > 0;
  for (const NetworkInfo& network : report.rules.networks()) {
    const bool may_be_used = !network.profile.empty() || options.verb->name != "check";
    if (only || (draws && may_be_used && (options.profiles.empty() || is_asked_for)))
      names.insert(network.name);
  }
  std::erase_if(names, [&](const std::string& name) { return !report.rules.network(name); });
  if (names.empty()) return;
  auto& subject = dynamic_cast<StatementLibrary&>(*library);
  watched("importing the libraries", [&] { subject.prepare(Family::network); });
  const std::string second = only ? "" : wanted_second_device();
  const double usual = std::chrono::duration<double>(timeout()).count();
  const double seconds = only ? options.hang_seconds.value_or(seconds_for_a_first_use) : usual;
  // The library times each of the user's functions itself, so that it can say which one hung.
  watched(
      "trying each call and toggle on a fresh build",
      [&] { subject.examine(names, second.empty() ? report.device : second, seconds); },
      Worker::Duration::max());
  report.rules = rules_of(*library, report.device);
  for (const NetworkInfo& network : report.rules.networks()) {
    const std::string where = network.name.empty() ? "" : " on " + network.name;
    if (!network.not_compared.empty())
      report.notes.emplace_back("not compared", network.not_compared + where);
    const std::pair<std::string, std::string> not_run{"not run", network.not_run};
    if (!network.not_run.empty() && std::ranges::count(report.notes, not_run) == 0)
      report.notes.push_back(not_run);
  }
}

Worker& Invocation::worker_for(const ProgramFile& file) {
  // A search or an explicit --device overrides the device that the file records.
  const bool is_free = !options.device && !options.searches();
  const auto recorded = is_free ? recorded_device(file, report.subject) : std::nullopt;
  return workers->on(recorded.value_or(device_of(file.source.program.family())));
}

const std::string& Invocation::device_of(Family family) const {
  return family == Family::network && has_second_worker() ? second_device : report.device;
}

std::unique_ptr<Workers> Invocation::make_workers() const {
  std::size_t megabytes = Worker::default_megabytes;
  // A program holds a model, its copy and its twins' results, beside the cache of earlier twins.
  if (const NetworkInfo* network = report.rules.network())
    megabytes += 6 * network->megabytes + TwinCache::megabytes_for(report.rules);
  auto made = std::make_unique<Workers>(*library, report.device, timeout(),
                                        options.memory_megabytes.value_or(megabytes));
  for (const FamilyInfo& info : families) made->assign(info.family, device_of(info.family));
  made->watch_for(known.triggers());
  return made;
}

std::string Invocation::wanted_second_device() const {
  const bool is_free = options.searches() && !options.device && options.profiles.empty();
  return options.second_device.value_or(is_free ? "virtual" : "");
}

void Invocation::start_second_worker() {
  const std::string device = wanted_second_device();
  const std::vector<Profile> all = profiles_on_an_accelerator(report.rules);
  if (device.empty() || std::ranges::none_of(all, offloads)) return;
  try {
    watched("importing the libraries", [&] { workers->on(device).prepare(Family::network); });
    workers->on(device).start();
  } catch (const EnvironmentError& error) {
    for (const Profile profile : all) {
      if (offloads(profile)) report.not_run[profile] = error.what();
    }
    return;
  }
  second_device = device;
  for (const FamilyInfo& info : families) workers->assign(info.family, device_of(info.family));
  report.rules.accelerator = true;
}

void Invocation::choose_profiles() {
  const std::vector<Profile> applying = profiles_for(report.rules);
  for (const Profile profile : options.profiles) {
    if (std::ranges::count(applying, profile) > 0) continue;
    throw UsageError("hookproof: the subject declares no feature of the " +
                     std::string(profile_name(profile)) + " profile; on " + report.device +
                     " it has " + joined(applying, ",", profile_name));
  }
  if (applying.empty()) throw UsageError("hookproof: the subject needs --device virtual or cuda");
  report.profiles = options.profiles.empty() ? applying : options.profiles;
  const bool all = options.profiles.empty() && applying.size() > 1;
  report.profile = all ? "all" : joined(report.profiles, ",", profile_name);
  for (const Profile profile : profiles_on_an_accelerator(report.rules)) {
    if (std::ranges::count(report.profiles, profile) == 0) {
      report.not_run.try_emplace(profile, options.profiles.empty()
                                              ? "it needs --device virtual or cuda"
                                              : "it was not asked for");
      continue;
    }
    report.devices[profile] = device_of(family_of(profile));
    if (auto cause = report.not_run.extract(profile)) {
      report.notes.emplace_back(profile_name(profile), "ran on " + report.device +
                                                           " without the lines that need an "
                                                           "accelerator: " +
                                                           cause.mapped());
    }
  }
}

void Invocation::prepare(const std::vector<const Program*>& programs) {
  watched("importing the libraries", [&] {
    for (const Profile profile : report.profiles)
      workers->of(family_of(profile)).prepare(family_of(profile));
    for (const Program* program : programs) {
      Worker& worker = workers->of(program->family());
      if (supports(worker.rules(), *program)) worker.prepare(program->family());
    }
  });
}

}  // namespace hookproof

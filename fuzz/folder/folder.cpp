#include "fuzz/folder/folder.h"

#include <fcntl.h>
#include <sys/file.h>

#include <iostream>
#include <thread>

#include "model/program/printable.h"
#include "model/text/format.h"
#include "properties/command/output.h"
#include "properties/command/recorded.h"
#include "properties/report/describe.h"

namespace hookproof {

namespace fs = std::filesystem;

std::optional<Record> Folder::read_record() const {
  if (std::error_code ignored; !fs::exists(record, ignored)) return std::nullopt;
  return record_from(read_bytes(record), record);
}

Record Folder::existing_record() const {
  if (auto found = read_record()) return std::move(*found);
  throw UsageError("hookproof: " + top + " is not a campaign's folder: it has no campaign.json");
}

void Folder::claim() const {
  for (const std::string& folder : {corpus, pending, findings}) {
    if (std::error_code error; !fs::create_directories(folder, error) && error) {
      throw EnvironmentError("cannot make " + folder + ": " + error.message());
    }
  }
  lock();
}

void Folder::lock() const {
  // The lock lasts until exit. Retry, since a killed campaign's jobs may take a moment to exit.
  const int file = open(top.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  for (int tries = 20; flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; --tries) {
    if (tries == 0) throw UsageError("hookproof: another command is using the campaign in " + top);
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

Options campaign_options(Options options, const std::string& default_subject) {
  const Folder folder(options.out);
  const bool minimises = !options.searches();
  if (!minimises) check_folder(options.out);
  const auto record = minimises ? folder.existing_record() : folder.read_record();
  if (!record) {
    // Minimising deletes from corpus/, so it must hold nothing but what a campaign put there.
    std::error_code ignored;
    if (fs::exists(folder.pending, ignored) || !fs::exists(folder.corpus, ignored)) return options;
    throw UsageError("hookproof: " + folder.corpus +
                     " is not a campaign's; choose another folder "
                     "with --out, and begin from those programs with --from");
  }
  if (minimises && !record->members.empty()) {
    throw UsageError("hookproof: " + folder.top +
                     " holds a campaign for each architecture. Name one of those in " + folder.top +
                     "/architectures");
  }
  options.training |= record->training;
  if (!options.device) options.device = record->device;
  if (!record->second_device.empty()) options.second_device = record->second_device;
  if (!minimises && !options.profile_given)
    options.profiles = profiles_named(split_at(record->profile, ','));
  if (minimises && !options.subject) {
    options.subject = record->subject;
    options.subject_is_recorded = true;
  }
  if (record->subject != options.subject.value_or(default_subject)) {
    throw UsageError("hookproof: " + folder.top + " holds a campaign on " + record->subject +
                     "; name that subject, or choose another folder with --out");
  }
  return options;
}

std::string name_for(const Program& program) {
  const std::string text = format(program);
  return in_hex(digest(text), 8) + in_hex(text.size() % 0x10000, 4) + ".hooks";
}

std::string keep_program(const std::string& folder, const Program& program,
                         const std::string& comment) {
  std::string path = fs::path(folder) / name_for(program);
  if (!fs::exists(path)) write_or_fail(path, format(program, comment));
  return path;
}

std::string keep_finding(const Invocation& invocation, const Folder& folder, const Finding& finding,
                         const std::string& note) {
  if (auto file = invocation.save(finding, folder.findings, note).file) return std::move(*file);
  throw not_kept("a finding could not be saved", finding.program);
}

EnvironmentError not_kept(const std::string& cause, const Program& failing) {
  return EnvironmentError{cause + ". This is the program that fails:\n\n" + format(failing)};
}

bool FolderWatcher::skip(const std::string& file) {
  std::error_code ignored;
  const auto written = fs::last_write_time(file, ignored);
  const auto [place, is_new] = seen_.try_emplace(file, written);
  return is_new || std::exchange(place->second, written) != written;
}

std::vector<ProgramFile> FolderWatcher::take(const Rules& rules) {
  std::vector<ProgramFile> fresh;
  for (const std::string& path : program_files(folder_)) {
    if (!skip(path)) continue;
    damaged_.erase(path);
    try {
      ProgramFile file = read_one_program(path, "fuzz");
      check_support(file, rules, "the subject");
      fresh.push_back(std::move(file));
    } catch (const UsageError& error) {
      if (!fs::exists(path)) continue;
      std::cerr << "hookproof: passing over " << printable(error.what()) << '\n';
      damaged_[path] = error.what();
    }
  }
  return fresh;
}

Finding finding_in(const Source& source, const std::optional<Failure>& failure) {
  if (failure) return {source.program, *failure, is_recorded_as_flaky(source)};
  Finding finding = recorded_finding(source);
  finding.flaky = true;
  return finding;
}

}  // namespace hookproof

// Brings a campaign's record from an earlier version of the format up to the present one.
#include "fuzz/folder/record.h"

namespace hookproof {
namespace {

struct NumberedNetwork {
  std::string_view subject;
  std::string_view name;
  std::string_view toggles;
};

/// The order in which version 1 numbered the toggles. It must never change.
constexpr auto numbered = std::to_array<NumberedNetwork>({
    {"diffusers", "stack", "offload prefetch offload-to-disk prefetch-from-disk cast own-hook"},
    {"diffusers", "one-path", "prefetch"},
    {"diffusers", "blocks", "pyramid faster skip offload"},
    {"diffusers", "flux",
     "first-block magnitude taylor pyramid faster applied-first-block sea skip offload prefetch"},
    {"diffusers", "flux-lora", "lora cast offload prefetch"},
    {"diffusers", "flux-fused", "lora fuse checkpoint cast cast-over-lora offload-to-disk"},
    {"diffusers", "wan", "sea faster first-block magnitude taylor pyramid skip cast prefetch"},
    {"diffusers", "cosmos", "sea offload"},
    {"diffusers", "nucleus", "text-cache offload"},
    {"diffusers", "unet", "offload prefetch lora fuse checkpoint cast"},
    {"diffusers", "vae", "offload prefetch cast slice"},
    {"diffusers", "video-vae", "offload prefetch cast"},
    {"diffusers", "placed-pipeline", "model-offload sequential-offload align lora own-hook"},
    {"diffusers", "flux-pipeline",
     "model-offload sequential-offload align lora own-hook first-block cast offload"},
    {"diffusers", "unet-pipeline", "lora fuse-lora model-offload prefetch"},
    {"accelerate", "tower",
     "cpu-offload disk-offload dispatch load-checkpoint offload-hook align offload-in-turn cast"},
    {"accelerate", "tied-tower", "cpu-offload disk-offload dispatch load-checkpoint"},
    {"accelerate", "nested", "cpu-offload disk-offload align"},
    {"accelerate", "unsaved-buffer", "cpu-offload disk-offload"},
    {"accelerate", "compiled", "align compile"},
    {"accelerate", "stages", "keep offload"},
    {"accelerate", "tied-stages", "keep offload"},
    {"accelerate", "twice-named", "keep offload"},
    {"transformers", "llama", "checkpoint steer offload input-gradients resize initialise adapter"},
    {"transformers", "tied-llama",
     "checkpoint steer offload input-gradients resize initialise adapter device-map"},
    {"transformers", "gpt2", "checkpoint steer offload input-gradients resize"},
    {"transformers", "t5", "checkpoint steer offload input-gradients resize device-map"},
    {"transformers", "bert", "checkpoint steer offload input-gradients resize"},
    {"transformers", "vit", "checkpoint steer offload device-map"},
    {"transformers", "llava", "checkpoint steer offload input-gradients"},
    {"transformers", "experts", "checkpoint steer offload device-map"},
    {"transformers", "hybrid", "checkpoint steer offload"},
    {"peft", "llama", "lora merge off second switch mix scale merge-and-delete checkpoint offload"},
    {"peft", "tied-llama", "lora merge off reload"},
    {"peft", "gemma", "lora merge off checkpoint offload"},
    {"peft", "gpt2", "lora merge off second switch mix checkpoint offload"},
    {"peft", "bert", "lora merge off second switch mix reload"},
    {"peft", "x-lora", "mixture checkpoint offload"},
    {"hookchain", "tower", "align offload groups pairs prefetch prefetch-pairs cast split"},
    {"hookchain", "sampler",
     "cache skip cast capture find-nan backward align offload groups pairs prefetch "
     "prefetch-pairs"},
    {"hookchain", "wide-tower", "align offload groups pairs prefetch prefetch-pairs"},
    {"hookchain", "layers", "align offload groups pairs prefetch prefetch-pairs cast norm"},
    {"hookchain", "rounded-layers", "half-cast lossy-cast plain-norm prefetch"},
    {"hookchain", "tables",
     "align offload groups pairs prefetch prefetch-pairs capture find-nan backward cast"},
    {"hookchain", "zeroed-layers", "norm plain-norm offload"},
});

/// Returns the key for each position. A toggle that the installed releases lack had no position.
std::vector<std::string> keys_in_order(const std::string& subject, const Rules& rules) {
  std::vector<std::string> keys;
  for (const auto& [its_subject, name, toggles] : numbered) {
    const NetworkInfo* network = its_subject == subject ? rules.network(name) : nullptr;
    for (const std::string_view toggle : split(toggles)) {
      if (network && network->toggle(toggle)) keys.push_back(toggle_key(name, toggle));
    }
  }
  if (!keys.empty()) return keys;
  // Any other subject had its toggles numbered as they are declared.
  for (const NetworkInfo& network : rules.networks()) {
    for (const ToggleInfo& toggle : network.toggles)
      keys.push_back(toggle_key(network.name, toggle.name));
  }
  return keys;
}

}  // namespace

void upgrade(Record& record, const Rules& rules) {
  if (std::exchange(record.format, Record().format) != 1) return;
  const std::vector<std::string> keys = keys_in_order(record.subject, rules);
  // A toggle's name may be a number too, so the new keys are kept apart until the old have gone.
  NamedCounts named;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (const auto old = record.counts.extract("toggles/" + std::to_string(i)))
      named[keys[i]] = old.mapped();
  }
  record.counts.merge(named);
}

}  // namespace hookproof

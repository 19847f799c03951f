#include "collector/masking.h"

#include "tests/support/test.h"

using gputap::collector::mask_secrets;

TEST_CASE("arguments that look like secrets are masked") {
  CHECK(mask_secrets({"--api-key", "a b", "--hf_token=a b", "DB_PASSWORD=x", "--port", "80"}) ==
        Words{"--api-key", "***", "--hf_token=***", "DB_PASSWORD=***", "--port", "80"});
  CHECK(mask_secrets({"sh", "-c", "serve --token abc --n 2; AWS_SECRET_ACCESS_KEY='d e' run"}) ==
        Words{"sh", "-c", "serve --token *** --n 2; AWS_SECRET_ACCESS_KEY=*** run"});
  CHECK(mask_secrets({R"({"api_key": "abc", "n": 1})", "Authorization: Bearer abc"}) ==
        Words{R"({"api_key": ***, "n": 1})", "Authorization: Bearer ***"});
  CHECK(
      mask_secrets({"--api-key", "k1", "k2", "--db-pass", "p", "--secret_id=s", "--token=" + std::string(4000, 'x')}) ==
      Words{"--api-key", "***", "***", "--db-pass", "***", "--secret_id=***", "--token=***"});
  CHECK(mask_secrets({"s3://me:pw@bucket/x", "hf_0123456789abcdefghij"}) == Words{"s3://***@bucket/x", "***"});
}

TEST_CASE("ordinary arguments are kept") {
  const Words ordinary{"--tokenizer",
                       "gpt2",
                       "--max-num-batched-tokens",
                       "4096",
                       "--pad-token-id=0",
                       "--use-auth-token",
                       "--monkey",
                       "7",
                       "https://example.org/a@b",
                       std::string(4000, 'a')};
  CHECK(mask_secrets(ordinary) == ordinary);
}

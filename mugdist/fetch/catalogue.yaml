# What `mugdist fetch` downloads: each file's place, under which it is also on a mirror, its SHA-256
# and its address. docs/data.md credits the authors.
wn18rr/train.txt:
  sha256: a35aca3c963b71b8efa935c172bf07afe4472655552a0ad8d3b396b4154f1f29
  url: https://raw.githubusercontent.com/villmow/datasets_knowledge_embedding/9e392453d6804d1f51c13e5650ae58ed48b638d5/WN18RR/text/train.txt
wn18rr/valid.txt:
  sha256: 2c71419fcd86a1720020a8709ab3e8bbb6e0d097a8abce41135fe4c43fec5f84
  url: https://raw.githubusercontent.com/villmow/datasets_knowledge_embedding/9e392453d6804d1f51c13e5650ae58ed48b638d5/WN18RR/text/valid.txt
wn18rr/test.txt:
  sha256: 80cfa61fe62ba084f58de42d8d0b384dc8b76bcd2ef7065b1a292a1e72b44c33
  url: https://raw.githubusercontent.com/villmow/datasets_knowledge_embedding/9e392453d6804d1f51c13e5650ae58ed48b638d5/WN18RR/text/test.txt
wn18rr-offsets/train.txt:
  sha256: 038612e783c215ee5f3ca9fbfca27b8d0739be1028fe4ee7c174aecf0b83d5df
  url: https://raw.githubusercontent.com/villmow/datasets_knowledge_embedding/9e392453d6804d1f51c13e5650ae58ed48b638d5/WN18RR/original/train.txt
wn18rr-offsets/valid.txt:
  sha256: 453ce7202afa58094a04d2b1560ee2b02660f1c260b32ce6651c8ccedd1028ab
  url: https://raw.githubusercontent.com/villmow/datasets_knowledge_embedding/9e392453d6804d1f51c13e5650ae58ed48b638d5/WN18RR/original/valid.txt
wn18rr-offsets/test.txt:
  sha256: 0383bceaaa1096cf3c03ec021ed0048068e2355dbfc0239b292cefdac821cec5
  url: https://raw.githubusercontent.com/villmow/datasets_knowledge_embedding/9e392453d6804d1f51c13e5650ae58ed48b638d5/WN18RR/original/test.txt
benchmarks/plane/validation/PLANE_NoIT3_val_split_0.csv:
  sha256: 991a23ac463c0eebd9d2f6a1b204ae7fa6a11eb2b27a952c3ae9248192ee1309
  url: https://raw.githubusercontent.com/lorenzoscottb/IWCS_2023/676f66e1bdfc08b555d48c6f7ef5338fcbc05716/data/validation/PLANE_NoIT3_val_split_0.csv
benchmarks/plane/validation/PLANE_NoIT3_val_split_1.csv:
  sha256: 437f33bacb55f82d1b341ed6b3521fdf433943a3ccddccf880e7f573a9ae0e69
  url: https://raw.githubusercontent.com/lorenzoscottb/IWCS_2023/676f66e1bdfc08b555d48c6f7ef5338fcbc05716/data/validation/PLANE_NoIT3_val_split_1.csv
benchmarks/plane/validation/PLANE_NoIT3_val_split_2.csv:
  sha256: a1aa0f3ec7f08841b5b851c49dfd358407fe853af167dc8c38c27ca108dbb57f
  url: https://raw.githubusercontent.com/lorenzoscottb/IWCS_2023/676f66e1bdfc08b555d48c6f7ef5338fcbc05716/data/validation/PLANE_NoIT3_val_split_2.csv
benchmarks/plane/validation/PLANE_NoIT3_val_split_3.csv:
  sha256: 5de6f45ea86e5ae4be004af665bb21ddaf4ea6308430abd47c2fcd8f497cfaf5
  url: https://raw.githubusercontent.com/lorenzoscottb/IWCS_2023/676f66e1bdfc08b555d48c6f7ef5338fcbc05716/data/validation/PLANE_NoIT3_val_split_3.csv
benchmarks/plane/validation/PLANE_NoIT3_val_split_4.csv:
  sha256: 59eafaf5acf8fc37188047b244fe62cebacef99695334db166c51b2aaaab0ae0
  url: https://raw.githubusercontent.com/lorenzoscottb/IWCS_2023/676f66e1bdfc08b555d48c6f7ef5338fcbc05716/data/validation/PLANE_NoIT3_val_split_4.csv
benchmarks/plane/test/PLANE_NoIT3_test_split_0.csv:
  sha256: bf733de24d15498860dca032d00b6973468a766ff6ce07b01b8d9a281083fc10
  url: https://raw.githubusercontent.com/lorenzoscottb/IWCS_2023/676f66e1bdfc08b555d48c6f7ef5338fcbc05716/data/test/PLANE_NoIT3_test_split_0.csv
benchmarks/plane/test/PLANE_NoIT3_test_split_1.csv:
  sha256: 9fd394151a199dc5869673acf6fb4f467e34b16b22014a26b91c44900eb138c4
  url: https://raw.githubusercontent.com/lorenzoscottb/IWCS_2023/676f66e1bdfc08b555d48c6f7ef5338fcbc05716/data/test/PLANE_NoIT3_test_split_1.csv
benchmarks/plane/test/PLANE_NoIT3_test_split_2.csv:
  sha256: ee5b1268f5e2b3e6496a0d0e8743ead83d133f51782c753495212e9f9eb85f11
  url: https://raw.githubusercontent.com/lorenzoscottb/IWCS_2023/676f66e1bdfc08b555d48c6f7ef5338fcbc05716/data/test/PLANE_NoIT3_test_split_2.csv
benchmarks/plane/test/PLANE_NoIT3_test_split_3.csv:
  sha256: 7450b3e59f17b95d8f9a125ecce938a933eb9a966a8d66bdbecb839dcb0f4bc7
  url: https://raw.githubusercontent.com/lorenzoscottb/IWCS_2023/676f66e1bdfc08b555d48c6f7ef5338fcbc05716/data/test/PLANE_NoIT3_test_split_3.csv
benchmarks/plane/test/PLANE_NoIT3_test_split_4.csv:
  sha256: 9ed9c9b8521bf83876c3bb37968a1dc247dc8b6bef5588e3d4483060d9db77fd
  url: https://raw.githubusercontent.com/lorenzoscottb/IWCS_2023/676f66e1bdfc08b555d48c6f7ef5338fcbc05716/data/test/PLANE_NoIT3_test_split_4.csv
benchmarks/MEN.zip:
  sha256: bff4772b224fc5a1383c32fa2be2edc5d7e9991ffade67e90d62ff4d5345b676
  url: https://raw.githubusercontent.com/CallMeJiaGu/WordSimilarityAnalogyData/1c17f2d8f34ae1b5d8bafe471c0947d9fc3e91c3/MEN.zip
benchmarks/ws353simrel.tar.gz:
  sha256: f11d2235d59e58d6a41b719368876dcc7c2d524d7e5082601a4b6a71c79bc83e
  url: https://raw.githubusercontent.com/CallMeJiaGu/WordSimilarityAnalogyData/1c17f2d8f34ae1b5d8bafe471c0947d9fc3e91c3/ws353simrel.tar.gz
benchmarks/mitchell_data.txt:
  sha256: dfe02577b0aa0b85a2c9d26e94d224d52d10e32fafa467dbc4f4c65f9d089800
  url: https://raw.githubusercontent.com/tianran/vecdcs/481dcbea42ff3f77a5ec647e63e47188a4c0d84c/acl2016_eval/phrase_similarity/original/mitchell_data.txt
benchmarks/SimLex-999.zip:
  sha256: 30f40eb18f41b08b65dfbc328f473e8b69ba444b1c9d053c1adde2324fc76315
  url: https://fh295.github.io/SimLex-999.zip
text8.zip:
  sha256: a6640522afe85d1963ad56c05b0ede0a0c000dddc9671758a6cc09b7a38e5232
  url: https://mattmahoney.net/dc/text8.zip
en_core_web_sm-3.8.0-py3-none-any.whl:
  sha256: 1932429db727d4bff3deed6b34cfc05df17794f4a52eeb26cf8928f7c1a0fb85
  url: https://github.com/explosion/spacy-models/releases/download/en_core_web_sm-3.8.0/en_core_web_sm-3.8.0-py3-none-any.whl
# The paper does not use the rest.
wordnet.zip:
  sha256: cbda5ea6eef7f36a97a43d4a75f85e07fccbb4f23657d27b4ccbc93e2646ab59
  url: https://raw.githubusercontent.com/nltk/nltk_data/96f9b3252457a2b97e52aec64c3dfceeb5c312d5/packages/corpora/wordnet.zip
benchmarks/hyperlex-data.zip:
  sha256: 27ef061e2f711d8e8a53b9fe204eaf06c596ef53d95bbed81ae52c6eebe5713b
  url: https://raw.githubusercontent.com/cambridgeltl/hyperlex/ccb416191a46e37f7104a530e7c23f260e066e8c/hyperlex-data.zip
benchmarks/bless.tsv:
  sha256: bfe8f66540fb08b46e42ea690d49aa8c57c979fa9c9eb6900f1484cfc2b4fdb8
  url: https://raw.githubusercontent.com/facebookresearch/hypernymysuite/6891e0eb14edc1abcaa613cadd44a41f5811fae4/data/bless.tsv
benchmarks/wbless.tsv:
  sha256: 24a3d202fb05883c93ec214982b697569325e372791819568c6f8ad125d1aa76
  url: https://raw.githubusercontent.com/facebookresearch/hypernymysuite/6891e0eb14edc1abcaa613cadd44a41f5811fae4/data/wbless.tsv
benchmarks/bibless.tsv:
  sha256: ceb040e7fb59d401b0049980ffcb056935d7b910b5e354749e1613f8f258516e
  url: https://raw.githubusercontent.com/facebookresearch/hypernymysuite/6891e0eb14edc1abcaa613cadd44a41f5811fae4/data/bibless.tsv
benchmarks/SimVerb-500-dev.txt:
  sha256: 33f8998ac40478ab1e271cf10d2097c2e5de4d9780c6644ff054a601d892d791
  url: https://raw.githubusercontent.com/benathi/word2gm/56bda7d964b2eede9b0280e7b9a3b9cdbb06fa38/evaluation_data/simverb/data/SimVerb-500-dev.txt
benchmarks/SimVerb-3000-test.txt:
  sha256: 4e689048a940833239733e91a313715a49e9ecb958cd6c98069bbd103f1a066f
  url: https://raw.githubusercontent.com/benathi/word2gm/56bda7d964b2eede9b0280e7b9a3b9cdbb06fa38/evaluation_data/simverb/data/SimVerb-3000-test.txt
benchmarks/BiRD.txt:
  sha256: 3ff0481c6c9b0060a53e441b2b4726f155b114184c4f7b8bc604c599e8a5d23c
  url: https://raw.githubusercontent.com/sasaadi/BiRD/5ac54e4963452f93802748f034dd8e18eb3669e3/BiRD.txt
modifiers/int.csv:
  sha256: 84bf8dc9d082ac378107faaae047f2e4d32730944c4550824574da46db8614f9
  url: https://raw.githubusercontent.com/veronica320/Recursive-NPs/e798df1424e0bea1113af928dc5c85c24025f289/data/RNPC/modifier_lexicon/int.csv
modifiers/sub.csv:
  sha256: 6a50b8e4324d8695e20b4c20d0ea08c94a8e9d482385e61c4b69e91734335284
  url: https://raw.githubusercontent.com/veronica320/Recursive-NPs/e798df1424e0bea1113af928dc5c85c24025f289/data/RNPC/modifier_lexicon/sub.csv
modifiers/pri.csv:
  sha256: 024232eb75d80c67fc2a60162b33b22931077c8e981da3ebc5bf8ef6b7b26e74
  url: https://raw.githubusercontent.com/veronica320/Recursive-NPs/e798df1424e0bea1113af928dc5c85c24025f289/data/RNPC/modifier_lexicon/pri.csv
graphs/codex-s/train.txt:
  sha256: 64f93b7f314f3936a6f65739721429db3f6a7c8f5a1e1104ec3bb544f7434f59
  url: https://raw.githubusercontent.com/tsafavi/codex/3132e426c2a6b643b70bad679905a3a6270be440/data/triples/codex-s/train.txt
graphs/codex-s/valid.txt:
  sha256: 3831c0e57daef03c3a18cdd1a72e370b496f696c5218883d35c7d2ab8a6a772c
  url: https://raw.githubusercontent.com/tsafavi/codex/3132e426c2a6b643b70bad679905a3a6270be440/data/triples/codex-s/valid.txt
graphs/codex-s/test.txt:
  sha256: 27127fcb34688c4778e88a39ef3c9b540807da846021e9d9685660ac1838aca1
  url: https://raw.githubusercontent.com/tsafavi/codex/3132e426c2a6b643b70bad679905a3a6270be440/data/triples/codex-s/test.txt
graphs/codex-s/valid_negatives.txt:
  sha256: c1d84860d6ee786419f1f118d0e9479c6614283b3e267afc158734389036901f
  url: https://raw.githubusercontent.com/tsafavi/codex/3132e426c2a6b643b70bad679905a3a6270be440/data/triples/codex-s/valid_negatives.txt
graphs/codex-s/test_negatives.txt:
  sha256: d3fb32c41f3be26d09484ace571965806f1ade0ca712551b0de684c283cdbb22
  url: https://raw.githubusercontent.com/tsafavi/codex/3132e426c2a6b643b70bad679905a3a6270be440/data/triples/codex-s/test_negatives.txt
graphs/FB15k-237.tar.gz:
  sha256: 311df7930f842a02979eaa7a802484a6afe62303c07f915f1e6edbc30cbe05e8
  url: https://raw.githubusercontent.com/TimDettmers/ConvE/f3c0eb286025410fa5b4c04696c918264163d0ca/FB15k-237.tar.gz

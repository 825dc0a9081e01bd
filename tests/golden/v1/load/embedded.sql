BEGIN TRANSACTION;
CREATE TABLE _snowchute(identity);
INSERT INTO "_snowchute" VALUES('5abd10ad120ff398327e41ee8d45b80c');
CREATE TABLE _snowchute_events(
  kind TEXT,
  load_id TEXT,
  source_id TEXT,
  source_name TEXT,
  source_version TEXT,
  source_stamp TEXT,
  content_hash TEXT,
  replace_scope TEXT,
  source_time TEXT,
  rows_read INT,
  rows_loaded INT,
  rows_rejected INT,
  rows_superseded INT,
  commit_number INT,
  committed_at TEXT,
  format_version INT,
  schema_epoch INT,
  schema_json TEXT,
  migration_json TEXT
);
INSERT INTO "_snowchute_events" VALUES('lock',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,4,'2027-01-07T11:00:46.753+00:00',1,1,'{"delivery":"transaction","columns":[{"name":"event_id","key":{"origin":"record","text":"Event ID"},"type":"integer","inferred":true},{"name":"amount","key":{"origin":"record","text":"amount"},"type":"integer","inferred":true}],"metadata":["_source","_source_row","_source_time","_load_id","_loaded_at"]}',NULL);
INSERT INTO "_snowchute_events" VALUES('unloaded','066478c05e5a74-669e2fa20ab8be940b7ef453cba6f8d8','669e2fa20ab8be940b7ef453cba6f8d8','events/wrong.csv','d09f7e793f319b2016fc5933a79de55c@1700000120','2cc2b1dcb49715f7','4d2bdf4d3a3677685655c0e86fd57955f9e73b68d985dd7d60cec0f3a0232803','','2023-11-14T22:15:20+00:00',1,1,0,0,3,'2027-01-07T11:00:46.567+00:00',NULL,NULL,NULL,NULL);
INSERT INTO "_snowchute_events" VALUES('loaded','066478c05e59a7-eb7f622ef516f2dd328e69211659aa6a','eb7f622ef516f2dd328e69211659aa6a','events/b.csv','2b6a49269c7477cf23488eec79e36e40@1700000060','6f3d094045a1f4b2','59ed4eddf98a93d5abf4e80a03779a4817c478082b9b177a6d83fdfa846a11d6','','2023-11-14T22:14:20+00:00',1,1,0,0,2,'2027-01-07T11:00:46.567+00:00',NULL,NULL,NULL,NULL);
INSERT INTO "_snowchute_events" VALUES('loaded','066478c05e54e9-1a11062f1ac92e9d84aa76e309a4d5d2','1a11062f1ac92e9d84aa76e309a4d5d2','events/a.csv','2322a0e3b0790e0176dee726f475a285@1700000000','05586b509692feb1','d5402fb5c773c2a2f1a27e420a0b300722d9f7a0cacbc4f50e9ce638440bbf8f','','2023-11-14T22:13:20+00:00',2,1,1,0,2,'2027-01-07T11:00:46.567+00:00',NULL,NULL,NULL,NULL);
INSERT INTO "_snowchute_events" VALUES('duplicate','066478c061adca-b67fde58b04cfd1c975be99b12b00889','b67fde58b04cfd1c975be99b12b00889','events/b.csv','2b6a49269c7477cf23488eec79e36e40@1700000180','6a2c5dc1a65021f5','59ed4eddf98a93d5abf4e80a03779a4817c478082b9b177a6d83fdfa846a11d6','','2023-11-14T22:16:20+00:00',1,0,0,1,4,'2027-01-07T11:00:46.753+00:00',NULL,NULL,NULL,NULL);
CREATE TABLE _snowchute_orders(
  kind TEXT,
  load_id TEXT,
  source_id TEXT,
  source_name TEXT,
  source_version TEXT,
  source_stamp TEXT,
  content_hash TEXT,
  replace_scope TEXT,
  source_time TEXT,
  rows_read INT,
  rows_loaded INT,
  rows_rejected INT,
  rows_superseded INT,
  commit_number INT,
  committed_at TEXT,
  format_version INT,
  schema_epoch INT,
  schema_json TEXT,
  migration_json TEXT
);
INSERT INTO "_snowchute_orders" VALUES('lock',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,3,'2027-01-07T11:00:46.766+00:00',1,1,'{"delivery":"transaction","columns":[{"name":"id","key":{"origin":"record","text":"id"},"type":"integer","inferred":true},{"name":"state","key":{"origin":"record","text":"state"},"type":"text","inferred":true}],"metadata":["_source","_source_row","_source_time","_load_id","_loaded_at"]}',NULL);
INSERT INTO "_snowchute_orders" VALUES('loaded','066478c05f26f3-cd8b5ef77082d804bb59f058a121de32','cd8b5ef77082d804bb59f058a121de32','orders/jan.csv','62e1d1314de2048798d00e777aa4b7b7@1700000000','c02d7aa30a3711b0','402be344c6bffc8b39f118e68c2c418c8af09a70e44a57e32401cdbf94378de3','','2023-11-14T22:13:20+00:00',2,2,0,0,2,'2027-01-07T11:00:46.595+00:00',NULL,NULL,NULL,NULL);
INSERT INTO "_snowchute_orders" VALUES('loaded','066478c061e91d-21d28d1ffe2e2346be6380e939db3ce7','21d28d1ffe2e2346be6380e939db3ce7','orders/feb.csv','28e1fca0599a38d740b948f9210673f4@1700000300','823ff3bdb23b78c3','9a8ca4210f7a27d4dac7bd34bf614354e6e71dea1f0914a4135f30b7788c7eac','','2023-11-14T22:18:20+00:00',1,1,0,0,3,'2027-01-07T11:00:46.766+00:00',NULL,NULL,NULL,NULL);
CREATE TABLE _snowchute_visits(
  kind TEXT,
  load_id TEXT,
  source_id TEXT,
  source_name TEXT,
  source_version TEXT,
  source_stamp TEXT,
  content_hash TEXT,
  replace_scope TEXT,
  source_time TEXT,
  rows_read INT,
  rows_loaded INT,
  rows_rejected INT,
  rows_superseded INT,
  commit_number INT,
  committed_at TEXT,
  format_version INT,
  schema_epoch INT,
  schema_json TEXT,
  migration_json TEXT
);
INSERT INTO "_snowchute_visits" VALUES('lock',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,3,'2027-01-07T11:00:46.778+00:00',1,1,'{"delivery":"transaction","columns":[{"name":"day","key":{"origin":"capture","text":"day"},"type":"date","inferred":true},{"name":"n","key":{"origin":"record","text":"n"},"type":"integer","inferred":true}],"metadata":["_source","_source_row","_source_time","_load_id","_loaded_at"]}',NULL);
INSERT INTO "_snowchute_visits" VALUES('loaded','066478c05f9352-0b592a15ad74e5bebe67273df87a25ba','0b592a15ad74e5bebe67273df87a25ba','visits/2024-01-02.csv','38177d8bb0bf23b625bacd612540411f@1700000000','2c7990edb0d4e6ee','d8778fb787d3921d69301855b1ca292da89f98d32d1579f9d2c071164edb9980','3362b7ba6d241cbbe8a7cf4f529a016e','2023-11-14T22:13:20+00:00',1,1,0,0,2,'2027-01-07T11:00:46.622+00:00',NULL,NULL,NULL,NULL);
INSERT INTO "_snowchute_visits" VALUES('loaded','066478c05f910f-fca5ab96b92b84af0efc8e12063bfaab','fca5ab96b92b84af0efc8e12063bfaab','visits/2024-01-01.csv','e4f091c6cdb66907c6fa318d8fa27299@1700000000','e68ddee42c20eed7','c8273fb75f137bf3ab9ea461e62689cd002e69c7d4f4d25c891dc6c9bcdfc033','db5346c0da8b49d78fbb5935023c4999','2023-11-14T22:13:20+00:00',1,1,0,0,2,'2027-01-07T11:00:46.622+00:00',NULL,NULL,NULL,NULL);
INSERT INTO "_snowchute_visits" VALUES('emptied','066478c0622589-85501c49999478a535b98bf478c128c5','85501c49999478a535b98bf478c128c5','visits/2024-01-02.csv','fe13119fb084fe8bbf5fe3ab7cc89b3b@1700000360','a764cb6fd3a6ec8f','74fde433ddb4d549c83aca02eefd70714b1a3f6ff69b52ea2259f5efee3a66bc','3362b7ba6d241cbbe8a7cf4f529a016e','2023-11-14T22:19:20+00:00',0,0,0,0,3,'2027-01-07T11:00:46.778+00:00',NULL,NULL,NULL,NULL);
CREATE TABLE "events" ("event_id" INTEGER, "amount" INTEGER, "_source" TEXT, "_source_row" INTEGER, "_source_time" TIMESTAMP_TZ(9), "_load_id" TEXT, "_loaded_at" TIMESTAMP_TZ(9));
INSERT INTO "events" VALUES(2,6,'events/b.csv',1,'2023-11-14T22:14:20+00:00','066478c05e59a7-eb7f622ef516f2dd328e69211659aa6a','2027-01-07T11:00:46.567+00:00');
INSERT INTO "events" VALUES(1,5,'events/a.csv',1,'2023-11-14T22:13:20+00:00','066478c05e54e9-1a11062f1ac92e9d84aa76e309a4d5d2','2027-01-07T11:00:46.567+00:00');
CREATE TABLE "events_rejects" ("file" TEXT, "line" INTEGER, "column_name" TEXT, "reason" TEXT, "raw" TEXT, "_source" TEXT, "_source_row" INTEGER, "_source_time" TIMESTAMP_TZ(9), "_load_id" TEXT, "_loaded_at" TIMESTAMP_TZ(9));
INSERT INTO "events_rejects" VALUES('events/a.csv',3,NULL,'the row has 1 field(s) and the header has 2 (set `skip_footer` if it is a footer, or `ragged_rows`)','bad','events/a.csv',2,'2023-11-14T22:13:20+00:00','066478c05e54e9-1a11062f1ac92e9d84aa76e309a4d5d2','2027-01-07T11:00:46.567+00:00');
CREATE TABLE "orders" ("id" INTEGER, "state" TEXT, "_source" TEXT, "_source_row" INTEGER, "_source_time" TIMESTAMP_TZ(9), "_load_id" TEXT, "_loaded_at" TIMESTAMP_TZ(9));
INSERT INTO "orders" VALUES(2,'pending','orders/jan.csv',2,'2023-11-14T22:13:20+00:00','066478c05f26f3-cd8b5ef77082d804bb59f058a121de32','2027-01-07T11:00:46.595+00:00');
INSERT INTO "orders" VALUES(1,'shipped','orders/feb.csv',1,'2023-11-14T22:18:20+00:00','066478c061e91d-21d28d1ffe2e2346be6380e939db3ce7','2027-01-07T11:00:46.766+00:00');
CREATE TABLE "visits" ("day" DATE, "n" INTEGER, "_source" TEXT, "_source_row" INTEGER, "_source_time" TIMESTAMP_TZ(9), "_load_id" TEXT, "_loaded_at" TIMESTAMP_TZ(9));
INSERT INTO "visits" VALUES('2024-01-01',1,'visits/2024-01-01.csv',1,'2023-11-14T22:13:20+00:00','066478c05f910f-fca5ab96b92b84af0efc8e12063bfaab','2027-01-07T11:00:46.622+00:00');
CREATE INDEX _snowchute_index_882fd02956ce1736 ON "_snowchute_events" (kind);
CREATE INDEX _snowchute_index_23f11db6781f3953 ON "_snowchute_events" (source_name);
CREATE INDEX _snowchute_index_96f1fdbfe9fbd862 ON "_snowchute_events" (source_id);
CREATE INDEX _snowchute_index_2fba92823b9f73a8 ON "_snowchute_events" (load_id);
CREATE INDEX _snowchute_index_77b27cd7418a5f86 ON "_snowchute_orders" (kind);
CREATE INDEX _snowchute_index_d730aae71b80a53e ON "_snowchute_orders" (source_name);
CREATE INDEX _snowchute_index_710353b958e8d69e ON "_snowchute_orders" (source_id);
CREATE INDEX _snowchute_index_955d97914802b291 ON "_snowchute_orders" (load_id);
CREATE INDEX _snowchute_index_3163f11e161927e8 ON "orders" ("id");
CREATE INDEX _snowchute_index_91325499b4cf9ea6 ON "_snowchute_visits" (kind);
CREATE INDEX _snowchute_index_9ea286cde069a5ec ON "_snowchute_visits" (source_name);
CREATE INDEX _snowchute_index_eddb3751d64bc864 ON "_snowchute_visits" (source_id);
CREATE INDEX _snowchute_index_7f3355f4fc49e91a ON "_snowchute_visits" (load_id);
CREATE INDEX _snowchute_index_67d7b35c01a54525 ON "visits" ("day");
COMMIT;

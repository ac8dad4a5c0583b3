BEGIN TRANSACTION;
CREATE TABLE sagas_archive_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT sagas_archive_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "sagas_archive_version" VALUES('1');
CREATE TABLE sagas_barrier (
	"key" VARCHAR(255) NOT NULL, 
	state VARCHAR(16) NOT NULL, 
	args_digest VARCHAR(64), 
	do_key VARCHAR(255), 
	outcome TEXT, 
	undone_by VARCHAR(255), 
	fence INTEGER, 
	changed_at DATETIME NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "sagas_barrier" VALUES('landed','landed','20fc07b450adb2f96dc35650c7ee2d65d1a3b7c9c94e2ac67ea581fac04d45a4',NULL,'{"id":"first"}',NULL,NULL,'2026-12-29 06:51:31.130619');
INSERT INTO "sagas_barrier" VALUES('undo-early','landed','20fc07b450adb2f96dc35650c7ee2d65d1a3b7c9c94e2ac67ea581fac04d45a4','overtaken','null',NULL,NULL,'2026-12-29 06:51:31.137555');
INSERT INTO "sagas_barrier" VALUES('overtaken','barred',NULL,NULL,NULL,'undo-early',NULL,'2026-12-29 06:51:31.138605');
INSERT INTO "sagas_barrier" VALUES('rejected','rejected','20fc07b450adb2f96dc35650c7ee2d65d1a3b7c9c94e2ac67ea581fac04d45a4',NULL,'"out of stock"',NULL,NULL,'2026-12-29 06:51:31.144169');
CREATE TABLE sagas_barrier_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT sagas_barrier_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "sagas_barrier_version" VALUES('1');
CREATE TABLE sagas_commits (
	namespace VARCHAR NOT NULL, 
	run_id VARCHAR NOT NULL, 
	number INTEGER NOT NULL, 
	entry TEXT NOT NULL, 
	PRIMARY KEY (namespace, run_id, number)
);
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnhtot467e9llt979um',1,'BqTXEsneoUjJ7q_1_bmcy1-iG2mOokOGJz9jLsiOnps ["0Rt6dOD6",[["started",1577836802542,"05nlspnhtot467e9llt979um","completed","7dbaf894a4b2cafc57ca04fd8f16f7b2","hfmM1CnPDl5Hkdd60S3vig",10000,null,null,null,[],0,null],["intent",1577836802542,"stock.reserve","do",1]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnhtot467e9llt979um',2,'WNF-h4gUwc8YJsto_rUMPtWDJx7rS1tqoamtoXmkbiY ["wPQvKyfW",[["claimed",1577836804860,"stock.reserve","do",1,"worker@depot","0e2033207123cfdea13f","hNkxoydvQrx7MAt43Zhclg"]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnhtot467e9llt979um',3,'PyJJeSrKtoGT72gjGXsf-_Tw-MErx25AS80LoHTX0Ms ["4ljAxSve",[["reported",1577836804862,"stock.reserve","do",1,"landed","ifEdt07oRl8vJ0aB1bIj1w",null,0,0],["intent",1577836804862,"card.charge","do",1]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnhtot467e9llt979um',4,'nEiEm3NIqLIlT8p-Rq0fsuiDxxk-QpEmUf-Ws9fMda4 ["sLlJRhVM",[["claimed",1577836804869,"card.charge","do",1,"worker@depot","25179df908ba08d88498","i68jKzqaP9qx63oilgnCSw"]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnhtot467e9llt979um',5,'789xEVNfYqNULvHar9DlgMNmwvXU3HfRuBH--WRMjXE ["vIa9gnvX",[["reported",1577836804871,"card.charge","do",1,"landed","Ax-XL9T3xYhTseq4HwdY4Q",null,0,0],["intent",1577836804871,"parcel.ship","do",1]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnhtot467e9llt979um',6,'O7TVrnPV4XEt2xk4bKA52y3otk1bqHIsxP3btZeFa1Q ["EEHURvos",[["claimed",1577836804876,"parcel.ship","do",1,"worker@depot","0fda15296e7f667d98b1","xbO6Vg3f3X5EKY1-HXMg1A"]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnhtot467e9llt979um',7,'alX9p-EgM1fETHMBlnG6CHSwsKz6Ird-cQXVRMw0tKw ["-lPe1sLX",[["reported",1577836804877,"parcel.ship","do",1,"landed","o7aMa6Fx1IZ0J9B_GKSJyw",null,0,0],["status",1577836804877,"completed",null]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnr3pvlaufft013j7fe',1,'Ullkb1nmn1JcIH520lv3Of2QLGK4Jo7Bjps-AETzBGQ ["b2RL32Eg",[["started",1577836804894,"05nlspnr3pvlaufft013j7fe","compensated","7dbaf894a4b2cafc57ca04fd8f16f7b2","8xvRqRi3K6YMx35taBNF1Q",10000,null,null,null,[],0,null],["intent",1577836804894,"stock.reserve","do",1]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnr3pvlaufft013j7fe',2,'kCESY7fRLBJofl1zfNcNV_xdwkbbT5daQaT3e6hPnxs ["hePI2XQR",[["claimed",1577836804899,"stock.reserve","do",1,"worker@depot","ac7fa8b37dc5c3dd2a80","4EnVNOYGoX3LuTD8P-5fPA"]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnr3pvlaufft013j7fe',3,'rNlu9GrgJmZhxcfeLJ5bkhwBSpWKRW-iChwRDs9xQAA ["l1zgLU1x",[["reported",1577836804900,"stock.reserve","do",1,"landed","LyHiWfp1uDaZ4k0k5j6tOQ",null,0,0],["intent",1577836804900,"card.charge","do",1]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnr3pvlaufft013j7fe',4,'cUVfgwNXH01UECK55xsHveoXRelCTipIL0Gg6SpLfsk ["VyWdyu3z",[["claimed",1577836804905,"card.charge","do",1,"worker@depot","5b2174d2f9a6926c3f7a","Qb457Z2Jwo5Rc-eaGAoCzg"]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnr3pvlaufft013j7fe',5,'6E457iYrITWp7Tc2YKlMgd20YMQG83PRsy3BHFckd98 ["9wq0Dpzh",[["reported",1577836804909,"card.charge","do",1,"rejected",null,"-UqlcOJjnmXIrmaS2e63UA",0,0],["failed",1577836804909,"card.charge","do","step_failed"],["unwinding",1577836804909,{"code":"step_failed","step":"card.charge","note":"-UqlcOJjnmXIrmaS2e63UA"},null],["unwound",1577836804909,"card.charge"],["intent",1577836804909,"stock.reserve","undo",1],["status",1577836804909,"compensating",{"code":"step_failed","step":"card.charge","note":"-UqlcOJjnmXIrmaS2e63UA"}]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnr3pvlaufft013j7fe',6,'a4s3PmIASmk888zRJRhDQi7yBEwoKVe0rnTCcnJ0z4U ["e43qOx7z",[["claimed",1577836804920,"stock.reserve","undo",1,"worker@depot","a6c690361d614fbede88",null]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnr3pvlaufft013j7fe',7,'1xqPF7SeK7AGHRE1nHfx_lxHj2yFdZy2OCXNtMbYeyg ["DLqPqaTT",[["reported",1577836804923,"stock.reserve","undo",1,"landed","49uw2HJChNndi9g_jR8Pcw",null,0,0],["unwound",1577836804923,"stock.reserve"],["status",1577836804923,"compensated",{"code":"step_failed","step":"card.charge","note":"-UqlcOJjnmXIrmaS2e63UA"}]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',1,'R5Y-aHACw1UKQWBZlKKcqeZJymmQlMKcEw3nR8DqMLQ ["IvF15yOu",[["started",1577836804938,"05nlspnr9a9s9a5tffmm1gsa","undone","7dbaf894a4b2cafc57ca04fd8f16f7b2","l9PY_TGBSC4VSL1DmmF7dA",10000,null,null,null,[],0,null],["intent",1577836804938,"stock.reserve","do",1]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',2,'DNHyHyxLbXQzXZvwDHSg2t2ItLWN1-vPu0ynBMnN7Pk ["_waBootM",[["claimed",1577836804946,"stock.reserve","do",1,"worker@depot","61aed71d6986c7bc3aa4","wRtWfDUFn35NfwrPWV4Hww"]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',3,'ajV9frHKjUBvV8adlpUVM1Lf9uMIvmp2WjV25YuTfSI ["0Fhcbd5l",[["reported",1577836804950,"stock.reserve","do",1,"landed","qsdF9OZH41J41RgMr3wCHw",null,0,0],["intent",1577836804950,"card.charge","do",1]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',4,'Vt5K9lPIkUgKMZjzGXft8v__fjp-rfbNwHX2ZXs4wX8 ["xPJXIsMN",[["claimed",1577836804963,"card.charge","do",1,"worker@depot","22bf234555b23b175267","HLyQhsz3XwcQMQU3Fem_OA"]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',5,'mGju1BL3XlAoS9K6EIJU29GzlhiJCzdNX03KUen9LCY ["0GQwgvsm",[["reported",1577836804966,"card.charge","do",1,"landed","KhJrPgvCiKqzaX3xcRx9ww",null,0,0],["intent",1577836804966,"parcel.ship","do",1]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',6,'78lwStMZj4yraY9CqMta8Rin1lO6iGONx4140wM8b_k ["RbTuqOVM",[["claimed",1577836804970,"parcel.ship","do",1,"worker@depot","9a7fa09a8a58a6f4505e","ryO0PdaHsOXquUizj5T5zA"]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',7,'42TOQOmV6CKk0JHIki26aNxxqKcoOM6FBU8TTJhsOMw ["cPQTL5Yx",[["reported",1577836804971,"parcel.ship","do",1,"landed","FLLIPqNOq4jydeom4oPy4A",null,0,0],["status",1577836804971,"completed",null]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',8,'qdn_ZDOlRtPg84I1JYhbmK-WBclDhEjYh4rBbIqYDac ["Jm6ZNcIy",[["undo_requested",1577836804974,"operator","PqaQ_i59KUxrapnRLof8Uw","stock.reserve","all",null],["unwound",1577836804974,"parcel.ship"],["intent",1577836804974,"card.charge","remedy",1],["status",1577836804974,"compensating",{"code":"undo_requested","note":"PqaQ_i59KUxrapnRLof8Uw"}]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',9,'ab8G8DXNHYl_-WufutWzc3V7HvRQ39CExB5bxlxSM-w ["QtYjtGg_",[["claimed",1577836804979,"card.charge","remedy",1,"worker@depot","a9c910e4e2445901ddca",null]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',10,'qJ_MUSSjyzvqS1L4RDvJlfbovQA0mCpu9TK-Ry6U_2E ["KNLODO9u",[["reported",1577836804980,"card.charge","remedy",1,"landed","oQ8heqiZocrIevq-h1jojQ",null,0,0],["unwound",1577836804980,"card.charge"],["intent",1577836804980,"stock.reserve","undo",1]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',11,'ZPyhnRVO1FPzCnIyzd3igSpb_N8ROA_4BNr41Sta45c ["CDOPrvng",[["claimed",1577836804985,"stock.reserve","undo",1,"worker@depot","3c0896073fd52501eed1",null]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',12,'LYQNC5na3uYCZtzD3a1U-xM9PRLYB8FfxlNT_C5F2FI ["ZGiCjXej",[["reported",1577836804987,"stock.reserve","undo",1,"landed","d0iS0bHv6q3XuUSGRPhpAw",null,0,0],["unwound",1577836804987,"stock.reserve"],["status",1577836804987,"partly_compensated",{"code":"undo_requested","note":"PqaQ_i59KUxrapnRLof8Uw"}]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnrh0cg4do835hhjqmf',1,'d0tyjA0i1B77YPzSTVFK-b5-Gjhj05Iszn0Lq1lGebU ["-TcghEap",[["started",1577836805000,"05nlspnrh0cg4do835hhjqmf","abandoned","7dbaf894a4b2cafc57ca04fd8f16f7b2","gFzMS1jnKWIijST7KUjBOw",10000,null,null,null,[],0,null],["intent",1577836805000,"stock.reserve","do",1]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnrh0cg4do835hhjqmf',2,'q4PkE6_gCBZLpWGip_cQK6CxbvGFuzTBgB7dKs0f6fc ["LnyjmdSy",[["claimed",1577836805004,"stock.reserve","do",1,"worker@depot","572cb8f9b485cd4bb03d","0N-4TSI_6olPdqOg8Hilyg"]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnrh0cg4do835hhjqmf',3,'W2zyZlYc99N9imfctZUF6Y9YKktJDmSFszBiZSMGFwU ["uZ1M-uIB",[["reported",1577836805006,"stock.reserve","do",1,"landed","c7EWwfAJHOcoSGQTXjce6g",null,0,0],["intent",1577836805006,"card.charge","do",1]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnrh0cg4do835hhjqmf',4,'G8rak-VejXDoQcQwaPp-SK8cndng_aQG6OdsClY4j7M ["Xr0-mud1",[["claimed",1577836805010,"card.charge","do",1,"worker@depot","9aa142d7bf2febfdb9a1","90FgVnbo0kCKDmhd3kyBdw"]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnrh0cg4do835hhjqmf',5,'g15Uut8HSAlUfFVpbrfMI6g6DveJ2mObED_Rrf0lVpo ["ZQOYD2ze",[["reported",1577836805013,"card.charge","do",1,"unknown",null,"qwp5F6wiPYGijvqW5cZ6Kw",1577836806013,1577836805014],["parked",1577836805013,"card.charge","do","unknown_outcome",null],["status",1577836805013,"needs_human",{"code":"unknown_outcome","step":"card.charge","note":"qwp5F6wiPYGijvqW5cZ6Kw"}]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnrh0cg4do835hhjqmf',6,'5nfNyrJkz4uKfNw_2SxDT-DJx8JA9jZnrlRYlMwj2yQ ["UKkcXlgW",[["abandoned",1577836805015,"operator","nP0fmEnwzPn05UDHFCJQlw"],["status",1577836805015,"abandoned",{"code":"abandoned","note":"nP0fmEnwzPn05UDHFCJQlw"}]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnserr6kcsvhous1u1q',1,'kNvl_gRpsDr35qck2f9QYnRgAtSiDhcUdnVrUTXtm-Q ["f-1lHTiU",[["started",1577836805238,"05nlspnserr6kcsvhous1u1q","redacted","7dbaf894a4b2cafc57ca04fd8f16f7b2","f2tnJWuQhJIocfKL61Qt4w",10000,null,null,null,[],0,null],["intent",1577836805238,"stock.reserve","do",1]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnserr6kcsvhous1u1q',2,'HTNFJKGkdtTTfvwHA5boU4WBWc5qTOCbGjcA8ix98xQ ["vh8UEFDe",[["claimed",1577836805242,"stock.reserve","do",1,"worker@depot","3526cb9eb0dcd1635045","uPUmpOdcqbaVH8sBb6Or4g"]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnserr6kcsvhous1u1q',3,'f5TeLtzWoyM-ZLfq04P352YMeoaBwR_sLkrvNGnTCMQ ["_axLjOGM",[["reported",1577836805243,"stock.reserve","do",1,"landed","ziCWGbljSSXeTMsycuwMHw",null,0,0],["intent",1577836805243,"card.charge","do",1]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnserr6kcsvhous1u1q',4,'JKamT3ktRHiqza175lyX2mThhwFFQKce4JCeZ0Slw90 ["g5bjjZPD",[["claimed",1577836805248,"card.charge","do",1,"worker@depot","d546a452af661ffe2747","4DLRVUgq7P9CpAVDG_HDwA"]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnserr6kcsvhous1u1q',5,'_uoOctqJcDgHIJBsTK5aSq3NFBGnw1LzhuEvSPkxw5Q ["f_mjMnsw",[["reported",1577836805249,"card.charge","do",1,"landed","a5dBP71r5vOQN7-xvBV0xg",null,0,0],["intent",1577836805249,"parcel.ship","do",1]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnserr6kcsvhous1u1q',6,'Mt8XNo6aIVpdMf5QenYxNaUI2rakK12NcF7hK5aM6wM ["bQarV_eU",[["claimed",1577836805254,"parcel.ship","do",1,"worker@depot","e914176f84de06d1e646","IWAghZm2S9DiV9Pz6WJ_kA"]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnserr6kcsvhous1u1q',7,'pdQsil7U0_p0bNLcvyUjGV6yXHiwwkRAG96527t4PiU ["RIwUVFYi",[["reported",1577836805255,"parcel.ship","do",1,"landed","MbPgRolsmtboLV204DaFgA",null,0,0],["status",1577836805255,"completed",null]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnserr6kcsvhous1u1q',8,'ZDwL59N_URaYQmkRD-JiP-gcgYs2XyKzNOco9p2CBgQ ["_Hc0tljg",[["redacted",1577836805258,"operator","v9pYMOzla0sTD1gArj-S-w"]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnsbbtkcmpnj8hthvmb',1,'juiD9_9aG2r00FqrnAUBc96zmCltsh4V6SlFMcIa3Aw ["-NvPBeGB",[["started",1577836805210,"05nlspnsbbtkcmpnj8hthvmb","secret-used","079a7b5aeda0846b558beddb3bf22f5c","-Fpj0a2DF8JnCuIinlBwpQ",10000,null,null,null,[],0,null],["intent",1577836805210,"card.verify","do",1]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnsbbtkcmpnj8hthvmb',2,'zJT-F_oa5W8TfLVOyY2oJbeYXMgj_dU87_sB2VtJvjg ["HSj6MHSl",[["claimed",1577836805219,"card.verify","do",1,"worker@depot","e36ac4473edddb891ca5","cf1lkQkVZSO0KeW3Gy_v7g"]]]');
INSERT INTO "sagas_commits" VALUES('sagas','05nlspnsbbtkcmpnj8hthvmb',3,'d3Q1qakQxlI-vLMkZXIg9V-vZJdrC4hyOdpSzpVdSh0 ["p2uUYmmT",[["reported",1577836805221,"card.verify","do",1,"landed","VWQrGMOUU4g5vUHWV859hw",null,0,0],["status",1577836805221,"completed",null]]]');
CREATE TABLE sagas_events (
	namespace VARCHAR NOT NULL, 
	run_id VARCHAR NOT NULL, 
	version INTEGER NOT NULL, 
	at DATETIME NOT NULL, 
	type VARCHAR NOT NULL, 
	step_id VARCHAR, 
	operation VARCHAR, 
	data TEXT NOT NULL, 
	PRIMARY KEY (namespace, run_id, version)
);
INSERT INTO "sagas_events" VALUES('sagas','05nlspnhtot467e9llt979um',1,'2020-01-01 00:00:02.542000','started',NULL,NULL,'{"run_id":"05nlspnhtot467e9llt979um","key":"completed","plan":"7dbaf894a4b2cafc57ca04fd8f16f7b2","input":"hfmM1CnPDl5Hkdd60S3vig","lease":10000,"locks":[],"lock_timeout":0}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnhtot467e9llt979um',2,'2020-01-01 00:00:02.542000','intent','stock.reserve','do','{"attempt":1}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnhtot467e9llt979um',3,'2020-01-01 00:00:04.860000','claimed','stock.reserve','do','{"attempt":1,"worker":"worker@depot","task":"0e2033207123cfdea13f","args":"hNkxoydvQrx7MAt43Zhclg"}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnhtot467e9llt979um',4,'2020-01-01 00:00:04.862000','reported','stock.reserve','do','{"attempt":1,"outcome":"landed","output":"ifEdt07oRl8vJ0aB1bIj1w","retry_at":0,"quiet_at":0}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnhtot467e9llt979um',5,'2020-01-01 00:00:04.862000','intent','card.charge','do','{"attempt":1}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnhtot467e9llt979um',6,'2020-01-01 00:00:04.869000','claimed','card.charge','do','{"attempt":1,"worker":"worker@depot","task":"25179df908ba08d88498","args":"i68jKzqaP9qx63oilgnCSw"}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnhtot467e9llt979um',7,'2020-01-01 00:00:04.871000','reported','card.charge','do','{"attempt":1,"outcome":"landed","output":"Ax-XL9T3xYhTseq4HwdY4Q","retry_at":0,"quiet_at":0}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnhtot467e9llt979um',8,'2020-01-01 00:00:04.871000','intent','parcel.ship','do','{"attempt":1}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnhtot467e9llt979um',9,'2020-01-01 00:00:04.876000','claimed','parcel.ship','do','{"attempt":1,"worker":"worker@depot","task":"0fda15296e7f667d98b1","args":"xbO6Vg3f3X5EKY1-HXMg1A"}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnhtot467e9llt979um',10,'2020-01-01 00:00:04.877000','reported','parcel.ship','do','{"attempt":1,"outcome":"landed","output":"o7aMa6Fx1IZ0J9B_GKSJyw","retry_at":0,"quiet_at":0}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnhtot467e9llt979um',11,'2020-01-01 00:00:04.877000','status',NULL,NULL,'{"status":"completed"}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr3pvlaufft013j7fe',1,'2020-01-01 00:00:04.894000','started',NULL,NULL,'{"run_id":"05nlspnr3pvlaufft013j7fe","key":"compensated","plan":"7dbaf894a4b2cafc57ca04fd8f16f7b2","input":"8xvRqRi3K6YMx35taBNF1Q","lease":10000,"locks":[],"lock_timeout":0}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr3pvlaufft013j7fe',2,'2020-01-01 00:00:04.894000','intent','stock.reserve','do','{"attempt":1}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr3pvlaufft013j7fe',3,'2020-01-01 00:00:04.899000','claimed','stock.reserve','do','{"attempt":1,"worker":"worker@depot","task":"ac7fa8b37dc5c3dd2a80","args":"4EnVNOYGoX3LuTD8P-5fPA"}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr3pvlaufft013j7fe',4,'2020-01-01 00:00:04.900000','reported','stock.reserve','do','{"attempt":1,"outcome":"landed","output":"LyHiWfp1uDaZ4k0k5j6tOQ","retry_at":0,"quiet_at":0}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr3pvlaufft013j7fe',5,'2020-01-01 00:00:04.900000','intent','card.charge','do','{"attempt":1}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr3pvlaufft013j7fe',6,'2020-01-01 00:00:04.905000','claimed','card.charge','do','{"attempt":1,"worker":"worker@depot","task":"5b2174d2f9a6926c3f7a","args":"Qb457Z2Jwo5Rc-eaGAoCzg"}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr3pvlaufft013j7fe',7,'2020-01-01 00:00:04.909000','reported','card.charge','do','{"attempt":1,"outcome":"rejected","note":"-UqlcOJjnmXIrmaS2e63UA","retry_at":0,"quiet_at":0}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr3pvlaufft013j7fe',8,'2020-01-01 00:00:04.909000','failed','card.charge','do','{"code":"step_failed"}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr3pvlaufft013j7fe',9,'2020-01-01 00:00:04.909000','unwinding',NULL,NULL,'{"cause":{"code":"step_failed","step":"card.charge","note":"-UqlcOJjnmXIrmaS2e63UA"}}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr3pvlaufft013j7fe',10,'2020-01-01 00:00:04.909000','unwound','card.charge',NULL,'{}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr3pvlaufft013j7fe',11,'2020-01-01 00:00:04.909000','intent','stock.reserve','undo','{"attempt":1}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr3pvlaufft013j7fe',12,'2020-01-01 00:00:04.909000','status',NULL,NULL,'{"status":"compensating","cause":{"code":"step_failed","step":"card.charge","note":"-UqlcOJjnmXIrmaS2e63UA"}}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr3pvlaufft013j7fe',13,'2020-01-01 00:00:04.920000','claimed','stock.reserve','undo','{"attempt":1,"worker":"worker@depot","task":"a6c690361d614fbede88"}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr3pvlaufft013j7fe',14,'2020-01-01 00:00:04.923000','reported','stock.reserve','undo','{"attempt":1,"outcome":"landed","output":"49uw2HJChNndi9g_jR8Pcw","retry_at":0,"quiet_at":0}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr3pvlaufft013j7fe',15,'2020-01-01 00:00:04.923000','unwound','stock.reserve',NULL,'{}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr3pvlaufft013j7fe',16,'2020-01-01 00:00:04.923000','status',NULL,NULL,'{"status":"compensated","cause":{"code":"step_failed","step":"card.charge","note":"-UqlcOJjnmXIrmaS2e63UA"}}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',1,'2020-01-01 00:00:04.938000','started',NULL,NULL,'{"run_id":"05nlspnr9a9s9a5tffmm1gsa","key":"undone","plan":"7dbaf894a4b2cafc57ca04fd8f16f7b2","input":"l9PY_TGBSC4VSL1DmmF7dA","lease":10000,"locks":[],"lock_timeout":0}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',2,'2020-01-01 00:00:04.938000','intent','stock.reserve','do','{"attempt":1}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',3,'2020-01-01 00:00:04.946000','claimed','stock.reserve','do','{"attempt":1,"worker":"worker@depot","task":"61aed71d6986c7bc3aa4","args":"wRtWfDUFn35NfwrPWV4Hww"}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',4,'2020-01-01 00:00:04.950000','reported','stock.reserve','do','{"attempt":1,"outcome":"landed","output":"qsdF9OZH41J41RgMr3wCHw","retry_at":0,"quiet_at":0}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',5,'2020-01-01 00:00:04.950000','intent','card.charge','do','{"attempt":1}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',6,'2020-01-01 00:00:04.963000','claimed','card.charge','do','{"attempt":1,"worker":"worker@depot","task":"22bf234555b23b175267","args":"HLyQhsz3XwcQMQU3Fem_OA"}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',7,'2020-01-01 00:00:04.966000','reported','card.charge','do','{"attempt":1,"outcome":"landed","output":"KhJrPgvCiKqzaX3xcRx9ww","retry_at":0,"quiet_at":0}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',8,'2020-01-01 00:00:04.966000','intent','parcel.ship','do','{"attempt":1}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',9,'2020-01-01 00:00:04.970000','claimed','parcel.ship','do','{"attempt":1,"worker":"worker@depot","task":"9a7fa09a8a58a6f4505e","args":"ryO0PdaHsOXquUizj5T5zA"}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',10,'2020-01-01 00:00:04.971000','reported','parcel.ship','do','{"attempt":1,"outcome":"landed","output":"FLLIPqNOq4jydeom4oPy4A","retry_at":0,"quiet_at":0}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',11,'2020-01-01 00:00:04.971000','status',NULL,NULL,'{"status":"completed"}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',12,'2020-01-01 00:00:04.974000','undo_requested','stock.reserve',NULL,'{"by":"operator","reason":"PqaQ_i59KUxrapnRLof8Uw","asked":"all"}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',13,'2020-01-01 00:00:04.974000','unwound','parcel.ship',NULL,'{}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',14,'2020-01-01 00:00:04.974000','intent','card.charge','remedy','{"attempt":1}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',15,'2020-01-01 00:00:04.974000','status',NULL,NULL,'{"status":"compensating","cause":{"code":"undo_requested","note":"PqaQ_i59KUxrapnRLof8Uw"}}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',16,'2020-01-01 00:00:04.979000','claimed','card.charge','remedy','{"attempt":1,"worker":"worker@depot","task":"a9c910e4e2445901ddca"}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',17,'2020-01-01 00:00:04.980000','reported','card.charge','remedy','{"attempt":1,"outcome":"landed","output":"oQ8heqiZocrIevq-h1jojQ","retry_at":0,"quiet_at":0}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',18,'2020-01-01 00:00:04.980000','unwound','card.charge',NULL,'{}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',19,'2020-01-01 00:00:04.980000','intent','stock.reserve','undo','{"attempt":1}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',20,'2020-01-01 00:00:04.985000','claimed','stock.reserve','undo','{"attempt":1,"worker":"worker@depot","task":"3c0896073fd52501eed1"}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',21,'2020-01-01 00:00:04.987000','reported','stock.reserve','undo','{"attempt":1,"outcome":"landed","output":"d0iS0bHv6q3XuUSGRPhpAw","retry_at":0,"quiet_at":0}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',22,'2020-01-01 00:00:04.987000','unwound','stock.reserve',NULL,'{}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa',23,'2020-01-01 00:00:04.987000','status',NULL,NULL,'{"status":"partly_compensated","cause":{"code":"undo_requested","note":"PqaQ_i59KUxrapnRLof8Uw"}}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnrh0cg4do835hhjqmf',1,'2020-01-01 00:00:05.000000','started',NULL,NULL,'{"run_id":"05nlspnrh0cg4do835hhjqmf","key":"abandoned","plan":"7dbaf894a4b2cafc57ca04fd8f16f7b2","input":"gFzMS1jnKWIijST7KUjBOw","lease":10000,"locks":[],"lock_timeout":0}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnrh0cg4do835hhjqmf',2,'2020-01-01 00:00:05.000000','intent','stock.reserve','do','{"attempt":1}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnrh0cg4do835hhjqmf',3,'2020-01-01 00:00:05.004000','claimed','stock.reserve','do','{"attempt":1,"worker":"worker@depot","task":"572cb8f9b485cd4bb03d","args":"0N-4TSI_6olPdqOg8Hilyg"}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnrh0cg4do835hhjqmf',4,'2020-01-01 00:00:05.006000','reported','stock.reserve','do','{"attempt":1,"outcome":"landed","output":"c7EWwfAJHOcoSGQTXjce6g","retry_at":0,"quiet_at":0}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnrh0cg4do835hhjqmf',5,'2020-01-01 00:00:05.006000','intent','card.charge','do','{"attempt":1}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnrh0cg4do835hhjqmf',6,'2020-01-01 00:00:05.010000','claimed','card.charge','do','{"attempt":1,"worker":"worker@depot","task":"9aa142d7bf2febfdb9a1","args":"90FgVnbo0kCKDmhd3kyBdw"}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnrh0cg4do835hhjqmf',7,'2020-01-01 00:00:05.013000','reported','card.charge','do','{"attempt":1,"outcome":"unknown","note":"qwp5F6wiPYGijvqW5cZ6Kw","retry_at":1577836806013,"quiet_at":1577836805014}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnrh0cg4do835hhjqmf',8,'2020-01-01 00:00:05.013000','parked','card.charge','do','{"code":"unknown_outcome"}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnrh0cg4do835hhjqmf',9,'2020-01-01 00:00:05.013000','status',NULL,NULL,'{"status":"needs_human","cause":{"code":"unknown_outcome","step":"card.charge","note":"qwp5F6wiPYGijvqW5cZ6Kw"}}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnrh0cg4do835hhjqmf',10,'2020-01-01 00:00:05.015000','abandoned',NULL,NULL,'{"by":"operator","reason":"nP0fmEnwzPn05UDHFCJQlw"}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnrh0cg4do835hhjqmf',11,'2020-01-01 00:00:05.015000','status',NULL,NULL,'{"status":"abandoned","cause":{"code":"abandoned","note":"nP0fmEnwzPn05UDHFCJQlw"}}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnserr6kcsvhous1u1q',1,'2020-01-01 00:00:05.238000','started',NULL,NULL,'{"run_id":"05nlspnserr6kcsvhous1u1q","key":"redacted","plan":"7dbaf894a4b2cafc57ca04fd8f16f7b2","input":"f2tnJWuQhJIocfKL61Qt4w","lease":10000,"locks":[],"lock_timeout":0}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnserr6kcsvhous1u1q',2,'2020-01-01 00:00:05.238000','intent','stock.reserve','do','{"attempt":1}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnserr6kcsvhous1u1q',3,'2020-01-01 00:00:05.242000','claimed','stock.reserve','do','{"attempt":1,"worker":"worker@depot","task":"3526cb9eb0dcd1635045","args":"uPUmpOdcqbaVH8sBb6Or4g"}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnserr6kcsvhous1u1q',4,'2020-01-01 00:00:05.243000','reported','stock.reserve','do','{"attempt":1,"outcome":"landed","output":"ziCWGbljSSXeTMsycuwMHw","retry_at":0,"quiet_at":0}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnserr6kcsvhous1u1q',5,'2020-01-01 00:00:05.243000','intent','card.charge','do','{"attempt":1}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnserr6kcsvhous1u1q',6,'2020-01-01 00:00:05.248000','claimed','card.charge','do','{"attempt":1,"worker":"worker@depot","task":"d546a452af661ffe2747","args":"4DLRVUgq7P9CpAVDG_HDwA"}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnserr6kcsvhous1u1q',7,'2020-01-01 00:00:05.249000','reported','card.charge','do','{"attempt":1,"outcome":"landed","output":"a5dBP71r5vOQN7-xvBV0xg","retry_at":0,"quiet_at":0}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnserr6kcsvhous1u1q',8,'2020-01-01 00:00:05.249000','intent','parcel.ship','do','{"attempt":1}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnserr6kcsvhous1u1q',9,'2020-01-01 00:00:05.254000','claimed','parcel.ship','do','{"attempt":1,"worker":"worker@depot","task":"e914176f84de06d1e646","args":"IWAghZm2S9DiV9Pz6WJ_kA"}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnserr6kcsvhous1u1q',10,'2020-01-01 00:00:05.255000','reported','parcel.ship','do','{"attempt":1,"outcome":"landed","output":"MbPgRolsmtboLV204DaFgA","retry_at":0,"quiet_at":0}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnserr6kcsvhous1u1q',11,'2020-01-01 00:00:05.255000','status',NULL,NULL,'{"status":"completed"}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnserr6kcsvhous1u1q',12,'2020-01-01 00:00:05.258000','redacted',NULL,NULL,'{"by":"operator","reason":"v9pYMOzla0sTD1gArj-S-w"}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnsbbtkcmpnj8hthvmb',1,'2020-01-01 00:00:05.210000','started',NULL,NULL,'{"run_id":"05nlspnsbbtkcmpnj8hthvmb","key":"secret-used","plan":"079a7b5aeda0846b558beddb3bf22f5c","input":"-Fpj0a2DF8JnCuIinlBwpQ","lease":10000,"locks":[],"lock_timeout":0}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnsbbtkcmpnj8hthvmb',2,'2020-01-01 00:00:05.210000','intent','card.verify','do','{"attempt":1}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnsbbtkcmpnj8hthvmb',3,'2020-01-01 00:00:05.219000','claimed','card.verify','do','{"attempt":1,"worker":"worker@depot","task":"e36ac4473edddb891ca5","args":"cf1lkQkVZSO0KeW3Gy_v7g"}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnsbbtkcmpnj8hthvmb',4,'2020-01-01 00:00:05.221000','reported','card.verify','do','{"attempt":1,"outcome":"landed","output":"VWQrGMOUU4g5vUHWV859hw","retry_at":0,"quiet_at":0}');
INSERT INTO "sagas_events" VALUES('sagas','05nlspnsbbtkcmpnj8hthvmb',5,'2020-01-01 00:00:05.221000','status',NULL,NULL,'{"status":"completed"}');
CREATE TABLE sagas_outbox (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	namespace VARCHAR NOT NULL, 
	"key" VARCHAR NOT NULL, 
	saga VARCHAR NOT NULL, 
	fingerprint VARCHAR NOT NULL, 
	format INTEGER NOT NULL, 
	"plan" TEXT NOT NULL, 
	start TEXT NOT NULL, 
	created_at DATETIME DEFAULT CURRENT_TIMESTAMP NOT NULL, 
	due_at BIGINT DEFAULT '0', 
	rival_run_id VARCHAR, 
	rival_fingerprint VARCHAR, 
	problem TEXT, 
	CONSTRAINT sagas_outbox_key UNIQUE (namespace, "key")
);
INSERT INTO "sagas_outbox" VALUES(1,'sagas','completed','order','eaaaf01b9cd9394519a843c2',1,'{"format":1,"saga":"order","version":1,"deadline":3122064000000,"steps":[{"node":"step","id":"stock.reserve","step":"stock.reserve","args":{"ref":{"from":"reference","path":["ref"]}}},{"node":"step","id":"card.charge","step":"card.charge","args":{"amount":{"from":"reference","path":["total"]},"ref":{"from":"reference","path":["ref"]}}},{"node":"step","id":"parcel.ship","step":"parcel.ship","args":{"ref":{"from":"reference","path":["ref"]}}}],"catalogue":{"card.charge":{"kind":"pivot","do":{"idempotent":false,"key_ttl":86400000,"queue":"payments","timeout":30000,"settle":0,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"undo":null,"remedy":{"idempotent":true,"key_ttl":3122064000000,"queue":"payments","timeout":30000,"settle":0,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"scope":[],"returns":true,"approval":"rule","role":"finance","approval_expires":3122064000000},"parcel.ship":{"kind":"retriable","do":{"idempotent":false,"key_ttl":86400000,"queue":null,"timeout":30000,"settle":0,"retries":10,"backoff":1000,"cap":300000,"jitter":false,"probe":true,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"undo":null,"remedy":null,"scope":[],"returns":true,"approval":"never","role":null,"approval_expires":86400000},"stock.reserve":{"kind":"compensable","do":{"idempotent":true,"key_ttl":3122064000000,"queue":null,"timeout":30000,"settle":0,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"undo":{"idempotent":true,"key_ttl":3122064000000,"queue":null,"timeout":30000,"settle":0,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":true,"when_unknown":false,"on_failure":"halt","title":null},"remedy":null,"scope":[],"returns":true,"approval":"never","role":null,"approval_expires":86400000}},"result":{"from":"reference","step":"parcel.ship"},"session":null,"signals":{}}','{"input":{"ref":"rival","total":"19.90","skus":["tea ☕","mug"]}}','2026-12-29 06:51:31',NULL,'05nlspnhtot467e9llt979um','0644ecc965774b4d2aff5d11',NULL);
INSERT INTO "sagas_outbox" VALUES(2,'sagas','committed','order','16d96ff776d427c7242a4909',1,'{"format":1,"saga":"order","version":1,"deadline":3122064000000,"steps":[{"node":"step","id":"stock.reserve","step":"stock.reserve","args":{"ref":{"from":"reference","path":["ref"]}}},{"node":"step","id":"card.charge","step":"card.charge","args":{"amount":{"from":"reference","path":["total"]},"ref":{"from":"reference","path":["ref"]}}},{"node":"step","id":"parcel.ship","step":"parcel.ship","args":{"ref":{"from":"reference","path":["ref"]}}}],"catalogue":{"card.charge":{"kind":"pivot","do":{"idempotent":false,"key_ttl":86400000,"queue":"payments","timeout":30000,"settle":0,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"undo":null,"remedy":{"idempotent":true,"key_ttl":3122064000000,"queue":"payments","timeout":30000,"settle":0,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"scope":[],"returns":true,"approval":"rule","role":"finance","approval_expires":3122064000000},"parcel.ship":{"kind":"retriable","do":{"idempotent":false,"key_ttl":86400000,"queue":null,"timeout":30000,"settle":0,"retries":10,"backoff":1000,"cap":300000,"jitter":false,"probe":true,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"undo":null,"remedy":null,"scope":[],"returns":true,"approval":"never","role":null,"approval_expires":86400000},"stock.reserve":{"kind":"compensable","do":{"idempotent":true,"key_ttl":3122064000000,"queue":null,"timeout":30000,"settle":0,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"undo":{"idempotent":true,"key_ttl":3122064000000,"queue":null,"timeout":30000,"settle":0,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":true,"when_unknown":false,"on_failure":"halt","title":null},"remedy":null,"scope":[],"returns":true,"approval":"never","role":null,"approval_expires":86400000}},"result":{"from":"reference","step":"parcel.ship"},"session":null,"signals":{}}','{"input":{"ref":"committed","total":"19.90","skus":["tea ☕","mug"]}}','2026-12-29 06:51:31',0,NULL,NULL,NULL);
INSERT INTO "sagas_outbox" VALUES(3,'sagas','secret-committed','card','cee416553662d7343eab58f1:38e706=ca11d0cb7bcddc6f',1,'{"format":1,"saga":"card","version":1,"deadline":null,"steps":[{"node":"step","id":"card.verify","step":"card.verify","args":{"card":{"from":"reference","path":["card"]},"ref":{"from":"reference","path":["ref"]}}}],"catalogue":{"card.verify":{"kind":"pivot","do":{"idempotent":false,"key_ttl":86400000,"queue":null,"timeout":30000,"settle":5000,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"undo":null,"remedy":null,"scope":[],"returns":false,"approval":"never","role":null,"approval_expires":86400000}},"result":{"from":"literal","value":null},"session":null,"signals":{}}','{"input":{"ref":"secret-committed","card":{"$sagas.sealed":"gAAAAABrM1hzlh_T_Xukwjdr1sVGSjciSTE6CNyJJby0F7vmAy7mntyJ9_rijsR6I_E8lvj0P7d_Eplq2kUZixYxMx1FUNowL3lIc8a7DE6UMmXEpyCUE24="}}}','2026-12-29 06:51:31',0,NULL,NULL,NULL);
CREATE TABLE sagas_outbox_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT sagas_outbox_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "sagas_outbox_version" VALUES('1');
CREATE TABLE sagas_payloads (
	namespace VARCHAR NOT NULL, 
	run_id VARCHAR NOT NULL, 
	ref VARCHAR NOT NULL, 
	salt VARCHAR NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (namespace, run_id, ref)
);
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnhtot467e9llt979um','ifEdt07oRl8vJ0aB1bIj1w','LnDnx7TQkzoVhlW8','{"id":"reserve kettle for completed"}');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnhtot467e9llt979um','hNkxoydvQrx7MAt43Zhclg','RPYt6pWkgBgtzI0I','{"ref":"completed","sku":"kettle"}');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnhtot467e9llt979um','Ax-XL9T3xYhTseq4HwdY4Q','W6bpSrGukRHMgDGl','{"id":"charge 19.90 for completed"}');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnhtot467e9llt979um','hfmM1CnPDl5Hkdd60S3vig','ApON4vLk89KCE43d','{"ref":"completed","total":"19.90","skus":["tea ☕","mug"]}');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnhtot467e9llt979um','i68jKzqaP9qx63oilgnCSw','21TRmD0LgylLn6yR','{"ref":"completed","amount":"19.90"}');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnhtot467e9llt979um','o7aMa6Fx1IZ0J9B_GKSJyw','qGiSXOehVe3gLQgJ','{"id":"ship for completed"}');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnhtot467e9llt979um','xbO6Vg3f3X5EKY1-HXMg1A','oklczaJh9g248iyq','{"ref":"completed"}');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnr3pvlaufft013j7fe','-UqlcOJjnmXIrmaS2e63UA','CCOFL3YQTj_mZqRX','"Rejected: charge 19.90 was declined"');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnr3pvlaufft013j7fe','LyHiWfp1uDaZ4k0k5j6tOQ','qSpXpCAgyKLo04_w','{"id":"reserve kettle for compensated"}');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnr3pvlaufft013j7fe','4EnVNOYGoX3LuTD8P-5fPA','tLB_4J_cOeXxo7Vr','{"ref":"compensated","sku":"kettle"}');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnr3pvlaufft013j7fe','8xvRqRi3K6YMx35taBNF1Q','4DmnvvfQOQq-HZ3M','{"ref":"compensated","total":"19.90","skus":["tea ☕","mug"]}');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnr3pvlaufft013j7fe','49uw2HJChNndi9g_jR8Pcw','aYY9e8DqjKjGANyy','null');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnr3pvlaufft013j7fe','Qb457Z2Jwo5Rc-eaGAoCzg','BoGJhLe0vRJsqECL','{"ref":"compensated","amount":"19.90"}');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa','KhJrPgvCiKqzaX3xcRx9ww','VvBSiDRfBHXVNdwN','{"id":"charge 19.90 for undone"}');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa','d0iS0bHv6q3XuUSGRPhpAw','lwjSH41tGAT1jwmi','null');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa','FLLIPqNOq4jydeom4oPy4A','j4RPgvC9Wu62zKdG','{"id":"ship for undone"}');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa','PqaQ_i59KUxrapnRLof8Uw','cxI1kucUKTMxqM7A','"as agreed"');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa','l9PY_TGBSC4VSL1DmmF7dA','dmfgD4y6erT17MdJ','{"ref":"undone","total":"19.90","skus":["tea ☕","mug"]}');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa','oQ8heqiZocrIevq-h1jojQ','8fahG_68omDveroP','null');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa','qsdF9OZH41J41RgMr3wCHw','9kInVZuXwVOnG8n8','{"id":"reserve kettle for undone"}');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa','ryO0PdaHsOXquUizj5T5zA','yMux8jMP1DjaAcdr','{"ref":"undone"}');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa','HLyQhsz3XwcQMQU3Fem_OA','C1nkwVsRgj6m6R96','{"ref":"undone","amount":"19.90"}');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa','wRtWfDUFn35NfwrPWV4Hww','eJcAfX2HR5DrXxOq','{"ref":"undone","sku":"kettle"}');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnrh0cg4do835hhjqmf','nP0fmEnwzPn05UDHFCJQlw','Yn7xKVPb1TG2edvY','"as agreed"');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnrh0cg4do835hhjqmf','gFzMS1jnKWIijST7KUjBOw','JL6CoclhSea8ZqQ_','{"ref":"abandoned","total":"19.90","skus":["tea ☕","mug"]}');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnrh0cg4do835hhjqmf','0N-4TSI_6olPdqOg8Hilyg','gESPr6s9bWIElym0','{"ref":"abandoned","sku":"kettle"}');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnrh0cg4do835hhjqmf','c7EWwfAJHOcoSGQTXjce6g','tKJvN35otgqwmL6M','{"id":"reserve kettle for abandoned"}');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnrh0cg4do835hhjqmf','90FgVnbo0kCKDmhd3kyBdw','Jm18FwzctFBGqbFC','{"ref":"abandoned","amount":"19.90"}');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnrh0cg4do835hhjqmf','qwp5F6wiPYGijvqW5cZ6Kw','bT7pPQsyMwbCvLeY','"TimeoutError: no reply"');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnserr6kcsvhous1u1q','v9pYMOzla0sTD1gArj-S-w','RuX1b4sAtdJFTVPt','"as agreed"');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnsbbtkcmpnj8hthvmb','VWQrGMOUU4g5vUHWV859hw','vlj7Uy3E8483AfCU','null');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnsbbtkcmpnj8hthvmb','cf1lkQkVZSO0KeW3Gy_v7g','MzJvbhWCLZaKQB_Z','{"ref":"secret-used","card":{"$sagas.sealed":"gAAAAABrM1hyP-DXjqlwDlIDOMNCkW7j5NNdqPwswWp6vA7wcqrJF-yU4D1FurknjItGscLzbpObUQrZTOaTxtBw3yHqapVBqETeKPgOytKjLdxSgqjzb90="}}');
INSERT INTO "sagas_payloads" VALUES('sagas','05nlspnsbbtkcmpnj8hthvmb','-Fpj0a2DF8JnCuIinlBwpQ','4iVsVM8hgg19lC6W','{"ref":"secret-used","card":{"$sagas.sealed":"gAAAAABrM1hy8OGph8ovdzFfGpwYda-j2gKfhle30I8gEebosr1d_RPxiCRDBFhA8HNhz991vtIB9dVwuHfUHriajygGPgb8J_xm2vDHtSGm6N5RCeoRJBg="}}');
CREATE TABLE sagas_plans (
	namespace VARCHAR NOT NULL, 
	plan_hash VARCHAR NOT NULL, 
	document TEXT NOT NULL, 
	PRIMARY KEY (namespace, plan_hash)
);
INSERT INTO "sagas_plans" VALUES('sagas','7dbaf894a4b2cafc57ca04fd8f16f7b2','{"format":1,"saga":"order","version":1,"deadline":3122064000000,"steps":[{"node":"step","id":"stock.reserve","step":"stock.reserve","args":{"ref":{"from":"reference","path":["ref"]}}},{"node":"step","id":"card.charge","step":"card.charge","args":{"amount":{"from":"reference","path":["total"]},"ref":{"from":"reference","path":["ref"]}}},{"node":"step","id":"parcel.ship","step":"parcel.ship","args":{"ref":{"from":"reference","path":["ref"]}}}],"catalogue":{"card.charge":{"kind":"pivot","do":{"idempotent":false,"key_ttl":86400000,"queue":"payments","timeout":30000,"settle":0,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"undo":null,"remedy":{"idempotent":true,"key_ttl":3122064000000,"queue":"payments","timeout":30000,"settle":0,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"scope":[],"returns":true,"approval":"rule","role":"finance","approval_expires":3122064000000},"parcel.ship":{"kind":"retriable","do":{"idempotent":false,"key_ttl":86400000,"queue":null,"timeout":30000,"settle":0,"retries":10,"backoff":1000,"cap":300000,"jitter":false,"probe":true,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"undo":null,"remedy":null,"scope":[],"returns":true,"approval":"never","role":null,"approval_expires":86400000},"stock.reserve":{"kind":"compensable","do":{"idempotent":true,"key_ttl":3122064000000,"queue":null,"timeout":30000,"settle":0,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"undo":{"idempotent":true,"key_ttl":3122064000000,"queue":null,"timeout":30000,"settle":0,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":true,"when_unknown":false,"on_failure":"halt","title":null},"remedy":null,"scope":[],"returns":true,"approval":"never","role":null,"approval_expires":86400000}},"result":{"from":"reference","step":"parcel.ship"},"session":null,"signals":{}}');
INSERT INTO "sagas_plans" VALUES('sagas','079a7b5aeda0846b558beddb3bf22f5c','{"format":1,"saga":"card","version":1,"deadline":null,"steps":[{"node":"step","id":"card.verify","step":"card.verify","args":{"card":{"from":"reference","path":["card"]},"ref":{"from":"reference","path":["ref"]}}}],"catalogue":{"card.verify":{"kind":"pivot","do":{"idempotent":false,"key_ttl":86400000,"queue":null,"timeout":30000,"settle":5000,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"undo":null,"remedy":null,"scope":[],"returns":false,"approval":"never","role":null,"approval_expires":86400000}},"result":{"from":"literal","value":null},"session":null,"signals":{}}');
CREATE TABLE sagas_runs (
	namespace VARCHAR NOT NULL, 
	run_id VARCHAR NOT NULL, 
	"key" VARCHAR, 
	saga VARCHAR NOT NULL, 
	status VARCHAR NOT NULL, 
	reason_code VARCHAR, 
	version INTEGER NOT NULL, 
	started_at DATETIME NOT NULL, 
	ended_at DATETIME NOT NULL, 
	plan_hash VARCHAR NOT NULL, 
	format INTEGER NOT NULL, 
	commits INTEGER NOT NULL, 
	head VARCHAR NOT NULL, 
	redacted INTEGER NOT NULL, 
	header TEXT NOT NULL, 
	PRIMARY KEY (namespace, run_id)
);
INSERT INTO "sagas_runs" VALUES('sagas','05nlspnhtot467e9llt979um','completed','order','completed',NULL,11,'2020-01-01 00:00:02.542000','2020-01-01 00:00:04.877000','7dbaf894a4b2cafc57ca04fd8f16f7b2',1,7,'alX9p-EgM1fETHMBlnG6CHSwsKz6Ird-cQXVRMw0tKw',0,'{"run_id":"05nlspnhtot467e9llt979um","key":"completed","saga":"order","plan":"7dbaf894a4b2cafc57ca04fd8f16f7b2","input":"hfmM1CnPDl5Hkdd60S3vig","lease":10000,"started_at":1577836802542,"updated_at":1577836804877,"deadline":4699900802542,"version":11,"status":"completed","reach":2,"walls_passed":1,"traces":3,"size":3}');
INSERT INTO "sagas_runs" VALUES('sagas','05nlspnr3pvlaufft013j7fe','compensated','order','compensated','step_failed',16,'2020-01-01 00:00:04.894000','2020-01-01 00:00:04.923000','7dbaf894a4b2cafc57ca04fd8f16f7b2',1,7,'1xqPF7SeK7AGHRE1nHfx_lxHj2yFdZy2OCXNtMbYeyg',0,'{"run_id":"05nlspnr3pvlaufft013j7fe","key":"compensated","saga":"order","plan":"7dbaf894a4b2cafc57ca04fd8f16f7b2","input":"8xvRqRi3K6YMx35taBNF1Q","lease":10000,"started_at":1577836804894,"updated_at":1577836804923,"deadline":4699900804894,"version":16,"status":"compensated","cause":{"code":"step_failed","step":"card.charge","note":"-UqlcOJjnmXIrmaS2e63UA"},"reach":1,"unwinding":{"code":"step_failed","step":"card.charge","note":"-UqlcOJjnmXIrmaS2e63UA"},"size":3}');
INSERT INTO "sagas_runs" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa','undone','order','partly_compensated','undo_requested',23,'2020-01-01 00:00:04.938000','2020-01-01 00:00:04.987000','7dbaf894a4b2cafc57ca04fd8f16f7b2',1,12,'LYQNC5na3uYCZtzD3a1U-xM9PRLYB8FfxlNT_C5F2FI',0,'{"run_id":"05nlspnr9a9s9a5tffmm1gsa","key":"undone","saga":"order","plan":"7dbaf894a4b2cafc57ca04fd8f16f7b2","input":"l9PY_TGBSC4VSL1DmmF7dA","lease":10000,"started_at":1577836804938,"updated_at":1577836804987,"deadline":4699900804938,"version":23,"status":"partly_compensated","cause":{"code":"undo_requested","note":"PqaQ_i59KUxrapnRLof8Uw"},"reach":2,"walls_passed":1,"traces":2,"unwinding":{"code":"undo_requested","note":"PqaQ_i59KUxrapnRLof8Uw"},"permit":0,"undo_cause":{"code":"undo_requested","note":"PqaQ_i59KUxrapnRLof8Uw"},"size":3}');
INSERT INTO "sagas_runs" VALUES('sagas','05nlspnrh0cg4do835hhjqmf','abandoned','order','abandoned','abandoned',11,'2020-01-01 00:00:05.000000','2020-01-01 00:00:05.015000','7dbaf894a4b2cafc57ca04fd8f16f7b2',1,6,'5nfNyrJkz4uKfNw_2SxDT-DJx8JA9jZnrlRYlMwj2yQ',0,'{"run_id":"05nlspnrh0cg4do835hhjqmf","key":"abandoned","saga":"order","plan":"7dbaf894a4b2cafc57ca04fd8f16f7b2","input":"gFzMS1jnKWIijST7KUjBOw","lease":10000,"started_at":1577836805000,"updated_at":1577836805015,"deadline":4699900805000,"version":11,"status":"abandoned","cause":{"code":"abandoned","note":"nP0fmEnwzPn05UDHFCJQlw"},"active":["card.charge"],"reach":1,"walls_in_doubt":1,"traces":1,"abandoned":{"code":"abandoned","note":"nP0fmEnwzPn05UDHFCJQlw"},"size":3}');
INSERT INTO "sagas_runs" VALUES('sagas','05nlspnserr6kcsvhous1u1q','redacted','order','completed',NULL,12,'2020-01-01 00:00:05.238000','2020-01-01 00:00:05.258000','7dbaf894a4b2cafc57ca04fd8f16f7b2',1,8,'ZDwL59N_URaYQmkRD-JiP-gcgYs2XyKzNOco9p2CBgQ',12,'{"run_id":"05nlspnserr6kcsvhous1u1q","key":"redacted","saga":"order","plan":"7dbaf894a4b2cafc57ca04fd8f16f7b2","input":"f2tnJWuQhJIocfKL61Qt4w","lease":10000,"started_at":1577836805238,"updated_at":1577836805258,"deadline":4699900805238,"version":12,"status":"completed","reach":2,"walls_passed":1,"traces":3,"size":3,"redacted":12}');
INSERT INTO "sagas_runs" VALUES('sagas','05nlspnsbbtkcmpnj8hthvmb','secret-used','card','completed',NULL,5,'2020-01-01 00:00:05.210000','2020-01-01 00:00:05.221000','079a7b5aeda0846b558beddb3bf22f5c',1,3,'d3Q1qakQxlI-vLMkZXIg9V-vZJdrC4hyOdpSzpVdSh0',0,'{"run_id":"05nlspnsbbtkcmpnj8hthvmb","key":"secret-used","saga":"card","plan":"079a7b5aeda0846b558beddb3bf22f5c","input":"-Fpj0a2DF8JnCuIinlBwpQ","lease":10000,"started_at":1577836805210,"updated_at":1577836805221,"version":5,"status":"completed","reach":0,"walls_passed":1,"traces":1,"size":1}');
CREATE TABLE sagas_steps (
	namespace VARCHAR NOT NULL, 
	run_id VARCHAR NOT NULL, 
	step_id VARCHAR NOT NULL, 
	step VARCHAR, 
	kind VARCHAR, 
	state VARCHAR, 
	attempts INTEGER NOT NULL, 
	args_ref VARCHAR, 
	output_ref VARCHAR, 
	record TEXT NOT NULL, 
	PRIMARY KEY (namespace, run_id, step_id)
);
INSERT INTO "sagas_steps" VALUES('sagas','05nlspnhtot467e9llt979um','card.charge','card.charge','pivot','landed',1,'i68jKzqaP9qx63oilgnCSw','Ax-XL9T3xYhTseq4HwdY4Q','{"args":"i68jKzqaP9qx63oilgnCSw","do":{"phase":"landed","attempts":1,"first_claim":1577836804869,"landed":7,"output":"Ax-XL9T3xYhTseq4HwdY4Q"}}');
INSERT INTO "sagas_steps" VALUES('sagas','05nlspnhtot467e9llt979um','parcel.ship','parcel.ship','retriable','landed',1,'xbO6Vg3f3X5EKY1-HXMg1A','o7aMa6Fx1IZ0J9B_GKSJyw','{"args":"xbO6Vg3f3X5EKY1-HXMg1A","do":{"phase":"landed","attempts":1,"first_claim":1577836804876,"landed":10,"output":"o7aMa6Fx1IZ0J9B_GKSJyw"}}');
INSERT INTO "sagas_steps" VALUES('sagas','05nlspnhtot467e9llt979um','stock.reserve','stock.reserve','compensable','landed',1,'hNkxoydvQrx7MAt43Zhclg','ifEdt07oRl8vJ0aB1bIj1w','{"args":"hNkxoydvQrx7MAt43Zhclg","do":{"phase":"landed","attempts":1,"first_claim":1577836804860,"landed":4,"output":"ifEdt07oRl8vJ0aB1bIj1w"}}');
INSERT INTO "sagas_steps" VALUES('sagas','05nlspnr3pvlaufft013j7fe','card.charge','card.charge','pivot','failed',1,'Qb457Z2Jwo5Rc-eaGAoCzg',NULL,'{"args":"Qb457Z2Jwo5Rc-eaGAoCzg","do":{"phase":"failed","attempts":1,"first_claim":1577836804905,"note":"-UqlcOJjnmXIrmaS2e63UA","refusal":"step_failed"}}');
INSERT INTO "sagas_steps" VALUES('sagas','05nlspnr3pvlaufft013j7fe','stock.reserve','stock.reserve','compensable','undone',1,'4EnVNOYGoX3LuTD8P-5fPA','LyHiWfp1uDaZ4k0k5j6tOQ','{"args":"4EnVNOYGoX3LuTD8P-5fPA","do":{"phase":"landed","attempts":1,"first_claim":1577836804899,"landed":4,"output":"LyHiWfp1uDaZ4k0k5j6tOQ"},"undo":{"phase":"landed","attempts":1,"first_claim":1577836804920,"landed":14,"output":"49uw2HJChNndi9g_jR8Pcw"}}');
INSERT INTO "sagas_steps" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa','card.charge','card.charge','pivot','remedied',1,'HLyQhsz3XwcQMQU3Fem_OA','KhJrPgvCiKqzaX3xcRx9ww','{"args":"HLyQhsz3XwcQMQU3Fem_OA","do":{"phase":"landed","attempts":1,"first_claim":1577836804963,"landed":7,"output":"KhJrPgvCiKqzaX3xcRx9ww"},"remedy":{"phase":"landed","attempts":1,"first_claim":1577836804979,"landed":17,"output":"oQ8heqiZocrIevq-h1jojQ"}}');
INSERT INTO "sagas_steps" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa','parcel.ship','parcel.ship','retriable','landed',1,'ryO0PdaHsOXquUizj5T5zA','FLLIPqNOq4jydeom4oPy4A','{"args":"ryO0PdaHsOXquUizj5T5zA","do":{"phase":"landed","attempts":1,"first_claim":1577836804970,"landed":10,"output":"FLLIPqNOq4jydeom4oPy4A"}}');
INSERT INTO "sagas_steps" VALUES('sagas','05nlspnr9a9s9a5tffmm1gsa','stock.reserve','stock.reserve','compensable','undone',1,'wRtWfDUFn35NfwrPWV4Hww','qsdF9OZH41J41RgMr3wCHw','{"args":"wRtWfDUFn35NfwrPWV4Hww","do":{"phase":"landed","attempts":1,"first_claim":1577836804946,"landed":4,"output":"qsdF9OZH41J41RgMr3wCHw"},"undo":{"phase":"landed","attempts":1,"first_claim":1577836804985,"landed":21,"output":"d0iS0bHv6q3XuUSGRPhpAw"}}');
INSERT INTO "sagas_steps" VALUES('sagas','05nlspnrh0cg4do835hhjqmf','card.charge','card.charge','pivot','unknown',1,'90FgVnbo0kCKDmhd3kyBdw',NULL,'{"args":"90FgVnbo0kCKDmhd3kyBdw","do":{"phase":"parked","not_before":1577836806013,"attempts":1,"first_claim":1577836805010,"doubts":[{"number":1,"generation":0,"worker":"worker@depot","task":"9aa142d7bf2febfdb9a1","claimed_at":1577836805010,"ended_at":1577836805013,"quiet_at":1577836805014}],"note":"qwp5F6wiPYGijvqW5cZ6Kw","parked":"unknown_outcome"}}');
INSERT INTO "sagas_steps" VALUES('sagas','05nlspnrh0cg4do835hhjqmf','stock.reserve','stock.reserve','compensable','landed',1,'0N-4TSI_6olPdqOg8Hilyg','c7EWwfAJHOcoSGQTXjce6g','{"args":"0N-4TSI_6olPdqOg8Hilyg","do":{"phase":"landed","attempts":1,"first_claim":1577836805004,"landed":4,"output":"c7EWwfAJHOcoSGQTXjce6g"}}');
INSERT INTO "sagas_steps" VALUES('sagas','05nlspnserr6kcsvhous1u1q','card.charge','card.charge','pivot','landed',1,'4DLRVUgq7P9CpAVDG_HDwA','a5dBP71r5vOQN7-xvBV0xg','{"args":"4DLRVUgq7P9CpAVDG_HDwA","do":{"phase":"landed","attempts":1,"first_claim":1577836805248,"landed":7,"output":"a5dBP71r5vOQN7-xvBV0xg"}}');
INSERT INTO "sagas_steps" VALUES('sagas','05nlspnserr6kcsvhous1u1q','parcel.ship','parcel.ship','retriable','landed',1,'IWAghZm2S9DiV9Pz6WJ_kA','MbPgRolsmtboLV204DaFgA','{"args":"IWAghZm2S9DiV9Pz6WJ_kA","do":{"phase":"landed","attempts":1,"first_claim":1577836805254,"landed":10,"output":"MbPgRolsmtboLV204DaFgA"}}');
INSERT INTO "sagas_steps" VALUES('sagas','05nlspnserr6kcsvhous1u1q','stock.reserve','stock.reserve','compensable','landed',1,'uPUmpOdcqbaVH8sBb6Or4g','ziCWGbljSSXeTMsycuwMHw','{"args":"uPUmpOdcqbaVH8sBb6Or4g","do":{"phase":"landed","attempts":1,"first_claim":1577836805242,"landed":4,"output":"ziCWGbljSSXeTMsycuwMHw"}}');
INSERT INTO "sagas_steps" VALUES('sagas','05nlspnsbbtkcmpnj8hthvmb','card.verify','card.verify','pivot','landed',1,'cf1lkQkVZSO0KeW3Gy_v7g','VWQrGMOUU4g5vUHWV859hw','{"args":"cf1lkQkVZSO0KeW3Gy_v7g","do":{"phase":"landed","attempts":1,"first_claim":1577836805219,"landed":4,"output":"VWQrGMOUU4g5vUHWV859hw"}}');
CREATE INDEX sagas_runs_key ON sagas_runs (namespace, "key", run_id);
CREATE INDEX sagas_runs_status ON sagas_runs (namespace, status, run_id);
CREATE INDEX sagas_runs_saga ON sagas_runs (namespace, saga, run_id);
CREATE INDEX sagas_runs_reason ON sagas_runs (namespace, reason_code, run_id);
CREATE INDEX sagas_steps_step ON sagas_steps (namespace, step, run_id);
CREATE INDEX sagas_outbox_due ON sagas_outbox (namespace, due_at, id);
CREATE INDEX ix_sagas_barrier_changed_at ON sagas_barrier (changed_at);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('sagas_outbox',3);
COMMIT;
